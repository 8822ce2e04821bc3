# Prometheus alert rules. docs/monitoring.md says how to load them.
groups:
  - name: machine-config-server
    rules:
      - alert: MachineConfigServerDown
        expr: up{job="machine-config-server"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A server or the controller cannot be scraped."
          description: "Look at its pod or unit."
      - alert: MachineConfigServerAbsent
        expr: absent(mcs_ready)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No server is running, so no machine can boot."
          description: "Look at the DaemonSet or the unit."
      - alert: MachineConfigServerNotReady
        expr: mcs_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The server cannot serve machines."
          description: "/readyz on its admin address says what is missing."
      - alert: MachineConfigServerStale
        expr: mcs_source_stale_seconds > 300 or mcs_problems{impact="stale"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Machines may get an outdated config, certificate or key."
          description: "/readyz on the admin address names the cause."
      - alert: MachineConfigServerPoolUnservable
        expr: max without (spec) (mcs_pool_servable) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Pool {{ $labels.pool }} cannot be served in any spec."
          description: "`explain` says why."
      - alert: MachineConfigServerHostConfigInvalid
        expr: mcs_host_configs{state="invalid"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "An invalid HostConfig keeps its machines from booting."
          description: "The status page names it."
      - alert: MachineConfigServerMachinesStuck
        expr: >-
          increase(mcs_refusals_total{reason!~"Token.*|HostTokenRequired|AddressNotAllowed|UnsupportedSpec|MalformedHost",
          reason!~"NotFound|UnknownPool|MethodNotAllowed|PoolNotInBootstrap",
          reason!~"Report.*|MalformedReport|TooManyReports|StateUnavailable"}[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Machines keep retrying on {{ $labels.reason }}."
          description: "Look the reason up in docs/troubleshooting.md."
      - alert: MachineConfigServerMachinesRejected
        expr: increase(mcs_refusals_total{reason=~"Token.*|HostTokenRequired|AddressNotAllowed|UnsupportedSpec|MalformedHost"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A request got {{ $labels.reason }}, which ends a machine's boot."
          description: "The status page lists the peers."
      - alert: MachineConfigServerAuditWouldRefuse
        expr: increase(mcs_auth_audit_refusals_total[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: "--auth enforce would have refused a request with {{ $labels.reason }}."
          description: "Fix its pointer before enforcing."
      - alert: MachineConfigServerCertificateExpiring
        expr: mcs_tls_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The serving certificate has under 30 days left."
          description: "Renew it; the server reloads it by itself."
      - alert: MachineConfigServerCertificateRejected
        expr: increase(mcs_connection_faults_total{reason="CertificateRejected"}[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Clients keep rejecting the serving certificate."
          description: "Run `pointer check` on their pointer."
      - alert: MachineConfigServerOutOfConnections
        expr: increase(mcs_connection_waits_total[5m]) > 0 or increase(mcs_accept_errors_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Connections are waiting for room."
          description: "Raise --max-connections or the descriptor limit."
      - alert: MachineConfigServerLogLinesDropped
        expr: increase(mcs_log_lines_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Log lines were dropped."
          description: "Whatever reads the server's stderr is too slow."
      - alert: MachineConfigServerTaskRestarting
        expr: increase(mcs_task_restarts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.task }} task ended and was started again."
          description: "The server's log has the cause."
      - alert: MachineConfigServerStateUnavailable
        expr: mcs_problem_info{part="state"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The machines' state cannot be written, so no report is accepted and no machine is installed."
          description: "/readyz on the admin address names the cause."
      - alert: MachinesFailed
        expr: mcs_machines{state="failed"} > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} has machines whose installation or first boot failed."
          description: "`machines list --state failed` says what failed."
      - alert: MachinesOverdue
        expr: mcs_machines{state="overdue"} > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} has machines that fell silent during their first boot."
          description: "`machines list --state overdue` names the last step. Look at their consoles."
      - alert: MachinesLeftArmed
        expr: mcs_machines_oldest_arming_seconds > 86400
        labels: {severity: warning}
        annotations:
          summary: "A machine has been armed for over a day, and its next network boot erases its disk."
          description: "`machines list --armed` names it, and `machines cancel` disarms it."
      - alert: RolloutHalted
        expr: mcs_rollout_state{state="halted"} == 1
        labels: {severity: warning}
        annotations:
          summary: "A rollout has halted, and reinstalls no more machines."
          description: "`rollout status` says why. Resume it, cancel it, or start another."
      - alert: PointerSyncFailing
        expr: increase(mcs_pointer_sync_errors_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The controller cannot read the cluster or the CA bundle."
          description: "/readyz on its admin address names the cause."
      - alert: PointerSecretsLeftBehind
        expr: mcs_pointer_secrets{state=~"broken|failed"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Some user-data Secrets are {{ $labels.state }}, and will miss a CA rotation."
          description: "Their Events say why."
      - alert: PointerTokenExpiring
        expr: (mcs_pointer_token_expiry_timestamp_seconds > 0) < time() + 600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A token in a user-data Secret is about to expire."
          description: "The controller's log says why it was not renewed."
