apiVersion: machineconfigserver.dev/v1beta1
kind: Fleet
metadata:
  name: lab
spec:
  inventory: hosts.csv
  # Remove this to have each machine report once it has booted, so that it shows as ready.
  checkIn: false
  # Templates see these. A pool's vars win over them, and a host's columns over both.
  vars:
    prefix: 24
    gateway: 192.0.2.1
    dns: 192.0.2.1
  pools:
    control:
      # A machine gets these configs, merged in this order.
      configs: [base.bu, network.tmpl.bu, control.tmpl.bu]
    worker:
      configs: [base.bu, network.tmpl.bu]
