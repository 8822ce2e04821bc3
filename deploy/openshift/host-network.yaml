apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "machineconfigserver.dev:host-network", namespace: openshift-machine-config-operator}
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [hostnetwork-v2]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "machineconfigserver.dev:host-network", namespace: openshift-machine-config-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "machineconfigserver.dev:host-network"}
subjects:
  - {kind: ServiceAccount, name: machine-config-server, namespace: openshift-machine-config-operator}
