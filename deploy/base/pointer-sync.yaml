apiVersion: apps/v1
kind: Deployment
metadata:
  name: pointer-sync
  namespace: machine-config-server
  labels: &labels {app.kubernetes.io/name: machine-config-server, app.kubernetes.io/component: pointer-sync}
spec:
  replicas: 1
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      serviceAccountName: pointer-sync
      # It must run while there are no workers yet.
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: pointer-sync
          image: machine-config-server
          args: [pointer, sync, "--admin-address=[$(POD_IP)]:22681", --log-format=json]
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: admin, containerPort: 22681}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            timeoutSeconds: 5
          # A node that is very busy must not have it killed before it listens.
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
---
apiVersion: v1
kind: Service
metadata:
  name: pointer-sync
  namespace: machine-config-server
  labels: &labels {app.kubernetes.io/name: machine-config-server, app.kubernetes.io/component: pointer-sync}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: *labels
  ports:
    - {name: admin, port: 22681, targetPort: admin}
