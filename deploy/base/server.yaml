apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: machine-config-server
  namespace: machine-config-server
  labels: &labels {app.kubernetes.io/name: machine-config-server, app.kubernetes.io/component: server}
spec:
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      serviceAccountName: machine-config-server
      hostNetwork: true
      priorityClassName: system-cluster-critical
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
      # Longer than --shutdown-timeout, so that downloads finish.
      terminationGracePeriodSeconds: 70
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: machine-config-server
          args:
            - start
            # Set this to the API's address as nodes reach it.
            - --apiserver-url=https://api-int.example.com:6443
            - --admin-address=[$(POD_IP)]:22680
            - --log-format=json
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: https, containerPort: 22623}
            - {name: http, containerPort: 22624}
            - {name: admin, containerPort: 22680}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            timeoutSeconds: 5
            periodSeconds: 5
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
            requests: {cpu: 20m, memory: 50Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: tls, mountPath: /etc/ssl/mcs, readOnly: true}
            - {name: bootstrap-token, mountPath: /etc/mcs/bootstrap-token, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: machine-config-server-tls}
        - name: bootstrap-token
          secret: {secretName: node-bootstrapper-token}
---
# For Prometheus. Nodes come through a load balancer in front of the hosts' ports.
apiVersion: v1
kind: Service
metadata:
  name: machine-config-server
  namespace: machine-config-server
  labels: &labels {app.kubernetes.io/name: machine-config-server, app.kubernetes.io/component: server}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: *labels
  ports:
    - {name: admin, port: 22680, targetPort: admin}
