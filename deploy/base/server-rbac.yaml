# The server only reads, and never Secrets.
apiVersion: v1
kind: ServiceAccount
metadata: {name: machine-config-server, namespace: machine-config-server}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "machineconfigserver.dev:server"}
rules:
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigs]
    verbs: [get, list, watch]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigpools, controllerconfigs, machineosconfigs, machineosbuilds]
    verbs: [list, watch]
  - apiGroups: [machineconfigserver.dev]
    resources: [hostconfigs]
    verbs: [list, watch]
  - apiGroups: [metal3.io]
    resources: [provisionings]
    verbs: [list, watch]
  # To follow the cluster's release and its TLS profile.
  - apiGroups: [config.openshift.io]
    resources: [clusterversions]
    resourceNames: [version]
    verbs: [list, watch]
  - apiGroups: [config.openshift.io]
    resources: [apiservers]
    resourceNames: [cluster]
    verbs: [list, watch]
  # To recognise the cluster's own registry. Its namespace may not exist, so this cannot be a Role.
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  - apiGroups: [route.openshift.io]
    resources: [routes]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "machineconfigserver.dev:server"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "machineconfigserver.dev:server"}
subjects:
  - {kind: ServiceAccount, name: machine-config-server, namespace: machine-config-server}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "machineconfigserver.dev:api-ca", namespace: openshift-machine-config-operator}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kubeconfig-data]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "machineconfigserver.dev:api-ca", namespace: openshift-machine-config-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "machineconfigserver.dev:api-ca"}
subjects:
  - {kind: ServiceAccount, name: machine-config-server, namespace: machine-config-server}
