# From OpenShift 4.23 the operator's namespace denies ingress. The server is on the host's network, so it needs no rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: pointer-sync-metrics, namespace: openshift-machine-config-operator}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: machine-config-server, app.kubernetes.io/component: pointer-sync}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: openshift-monitoring}
      ports:
        - {protocol: TCP, port: 22681}
