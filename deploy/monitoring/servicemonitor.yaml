apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: machine-config-server, namespace: machine-config-server}
spec:
  # Both the server and the controller get the job name that the alerts expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: machine-config-server}
  endpoints:
    - {port: admin, interval: 30s}
