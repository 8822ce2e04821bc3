# Runs beside the operator's own server: in its namespace, for its two Secrets, but under other names and ports.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -rs
resources:
  - ../base
  - ../monitoring
  - host-network.yaml
  - network-policy.yaml
patches:
  - target: {kind: Namespace}
    patch: "{apiVersion: v1, kind: Namespace, metadata: {name: machine-config-server}, $patch: delete}"
  - target: {namespace: machine-config-server}
    patch: |
      - {op: replace, path: /metadata/namespace, value: openshift-machine-config-operator}
  # nameSuffix does not follow a subject into another namespace.
  - target: {kind: RoleBinding|ClusterRoleBinding, name: ".*:(server|api-ca|host-network)"}
    patch: |
      - op: replace
        path: /subjects/0
        value: {kind: ServiceAccount, name: machine-config-server-rs, namespace: openshift-machine-config-operator}
  - target: {kind: RoleBinding|ClusterRoleBinding, name: ".*:(pointer-sync|server-ca|user-data)"}
    patch: |
      - op: replace
        path: /subjects/0
        value: {kind: ServiceAccount, name: pointer-sync-rs, namespace: openshift-machine-config-operator}
  - target: {kind: DaemonSet}
    path: beside-the-operator.yaml
  # OpenShift gives each pod a user from its namespace's range, which is never root, and refuses any other.
  - target: {kind: DaemonSet|Deployment}
    patch: |
      - {op: remove, path: /spec/template/spec/securityContext/runAsUser}
      - {op: remove, path: /spec/template/spec/securityContext/runAsGroup}
  - target: {kind: DaemonSet}
    patch: |
      - {op: add, path: /spec/template/metadata/annotations, value: {openshift.io/required-scc: hostnetwork-v2}}
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/metadata/annotations, value: {openshift.io/required-scc: restricted-v2}}
