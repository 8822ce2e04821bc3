# Without the Prometheus Operator, apply `base` alone. On OpenShift, apply `openshift`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base
  - monitoring
