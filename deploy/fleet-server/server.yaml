apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
  namespace: fleet
  labels: &labels {app.kubernetes.io/name: machine-config-server, app.kubernetes.io/component: fleet}
spec:
  replicas: 1
  # The state and the ports serve one server at a time.
  strategy: {type: Recreate}
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      automountServiceAccountToken: false
      hostNetwork: true
      # Machines keep this node's address in their pointers, so label only one.
      nodeSelector: {machineconfigserver.dev/boot-network: ""}
      # Longer than --shutdown-timeout, so that downloads finish.
      terminationGracePeriodSeconds: 70
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise each start would open the CA's key to the group, and have every image verified again.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: machine-config-server-fleet
          args:
            - serve
            - /etc/mcs/fleet
            # Set this to the node's interface on the machines' network.
            - --bind-interface=eth1
            - --boot-port=8080
            - --dhcp=proxy
            - --auth=enforce
            - --token-key-file=/etc/mcs/access/keys
            - --secrets-dir=/etc/mcs/secrets
            - --operator-port=22625
            - --operator-address=$(NODE_IP)
            - --operators-file=/etc/mcs/access/operators
            # - --rollout-hook=/etc/mcs/hooks/rollout
            - --log-format=json
          env:
            - name: NODE_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
          ports:
            - {name: boot, containerPort: 8080}
            - {name: https, containerPort: 22623}
            - {name: operator, containerPort: 22625}
          # The admin address has no authentication, so it stays on the node's loopback.
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 22680, path: /readyz}
            timeoutSeconds: 5
            periodSeconds: 5
          # A node that is very busy must not have it killed before it listens.
          startupProbe:
            httpGet: {host: 127.0.0.1, port: 22680, path: /healthz}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: 22680, path: /healthz}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 50m, memory: 100Mi}
          securityContext:
            # dnsmasq takes the three capabilities from its file, which `false` would forbid. The server has none.
            allowPrivilegeEscalation: true
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_BIND_SERVICE, NET_ADMIN, NET_RAW]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: fleet, mountPath: /etc/mcs/fleet, readOnly: true}
            - {name: access, mountPath: /etc/mcs/access, readOnly: true}
            - {name: secrets, mountPath: /etc/mcs/secrets, readOnly: true}
            - {name: hooks, mountPath: /etc/mcs/hooks, readOnly: true}
            - {name: state, mountPath: /var/lib/machine-config-server}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: fleet
          configMap: {name: fleet}
        - name: access
          secret: {secretName: access, defaultMode: 0440}
        - name: secrets
          secret: {secretName: secrets, defaultMode: 0440, optional: true}
        - name: hooks
          configMap: {name: hooks, defaultMode: 0555, optional: true}
        - name: state
          persistentVolumeClaim: {claimName: state}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
