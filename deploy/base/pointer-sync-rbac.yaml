# Only the controller holds rights to Secrets, in one namespace, and it cannot delete them.
apiVersion: v1
kind: ServiceAccount
metadata: {name: pointer-sync, namespace: machine-config-server}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "machineconfigserver.dev:pointer-sync"}
rules:
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigpools]
    verbs: [list, watch]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [controllerconfigs]
    resourceNames: [machine-config-controller]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "machineconfigserver.dev:pointer-sync"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "machineconfigserver.dev:pointer-sync"}
subjects:
  - {kind: ServiceAccount, name: pointer-sync, namespace: machine-config-server}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "machineconfigserver.dev:server-ca", namespace: openshift-machine-config-operator}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [machine-config-server-ca]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "machineconfigserver.dev:server-ca", namespace: openshift-machine-config-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "machineconfigserver.dev:server-ca"}
subjects:
  - {kind: ServiceAccount, name: pointer-sync, namespace: machine-config-server}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "machineconfigserver.dev:user-data", namespace: openshift-machine-api}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "machineconfigserver.dev:user-data", namespace: openshift-machine-api}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "machineconfigserver.dev:user-data"}
subjects:
  - {kind: ServiceAccount, name: pointer-sync, namespace: machine-config-server}
