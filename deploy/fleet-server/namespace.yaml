apiVersion: v1
kind: Namespace
metadata:
  name: fleet
  labels:
    # DHCP needs the host's network.
    pod-security.kubernetes.io/enforce: privileged
