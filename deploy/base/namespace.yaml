apiVersion: v1
kind: Namespace
metadata:
  name: machine-config-server
  labels:
    # The server needs the host's network: a booting machine cannot reach a pod's.
    pod-security.kubernetes.io/enforce: privileged
