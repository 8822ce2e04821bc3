# Each series is healthy for 30 minutes and then fails: promtool test rules alerts-test.yaml
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="machine-config-server"}', values: 1x30 0x40}
    alert_rule_test:
      - {alertname: MachineConfigServerDown, eval_time: 29m}
      - alertname: MachineConfigServerDown
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, job: machine-config-server}
            exp_annotations:
              summary: "A server or the controller cannot be scraped."
              description: "Look at its pod or unit."
  - interval: 1m
    input_series:
      - {series: 'mcs_ready', values: 1x30 stale}
    alert_rule_test:
      - {alertname: MachineConfigServerAbsent, eval_time: 29m}
      - alertname: MachineConfigServerAbsent
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No server is running, so no machine can boot."
              description: "Look at the DaemonSet or the unit."
  - interval: 1m
    input_series:
      - {series: 'mcs_ready', values: 1x30 0x40}
    alert_rule_test:
      - {alertname: MachineConfigServerNotReady, eval_time: 29m}
      - alertname: MachineConfigServerNotReady
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The server cannot serve machines."
              description: "/readyz on its admin address says what is missing."
  - interval: 1m
    input_series:
      - {series: 'mcs_problems{impact="stale"}', values: 0x30 1x40}
    alert_rule_test:
      - {alertname: MachineConfigServerStale, eval_time: 29m}
      - alertname: MachineConfigServerStale
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, impact: stale}
            exp_annotations:
              summary: "Machines may get an outdated config, certificate or key."
              description: "/readyz on the admin address names the cause."
  - interval: 1m
    input_series:
      - {series: 'mcs_pool_servable{pool="worker", spec="3.5.0"}', values: 1x30 0x40}
      - {series: 'mcs_pool_servable{pool="worker", spec="2.2.0"}', values: 0x70}
    alert_rule_test:
      - {alertname: MachineConfigServerPoolUnservable, eval_time: 29m}
      - alertname: MachineConfigServerPoolUnservable
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: critical, pool: worker}
            exp_annotations:
              summary: "Pool worker cannot be served in any spec."
              description: "`explain` says why."
  - interval: 1m
    input_series:
      - {series: 'mcs_host_configs{state="invalid"}', values: 0x30 1x40}
    alert_rule_test:
      - {alertname: MachineConfigServerHostConfigInvalid, eval_time: 29m}
      - alertname: MachineConfigServerHostConfigInvalid
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, state: invalid}
            exp_annotations:
              summary: "An invalid HostConfig keeps its machines from booting."
              description: "The status page names it."
  - interval: 1m
    input_series:
      - {series: 'mcs_refusals_total{reason="SpecTooOld"}', values: 0x30 0+5x40}
      - {series: 'mcs_refusals_total{reason="NotFound"}', values: 0+5x70}
    alert_rule_test:
      - {alertname: MachineConfigServerMachinesStuck, eval_time: 29m}
      - alertname: MachineConfigServerMachinesStuck
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: critical, reason: SpecTooOld}
            exp_annotations:
              summary: "Machines keep retrying on SpecTooOld."
              description: "Look the reason up in docs/troubleshooting.md."
  - interval: 1m
    input_series:
      - {series: 'mcs_refusals_total{reason="TokenExpired"}', values: 0x30 0+1x40}
    alert_rule_test:
      - {alertname: MachineConfigServerMachinesRejected, eval_time: 29m}
      - alertname: MachineConfigServerMachinesRejected
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, reason: TokenExpired}
            exp_annotations:
              summary: "A request got TokenExpired, which ends a machine's boot."
              description: "The status page lists the peers."
  - interval: 1m
    input_series:
      - {series: 'mcs_auth_audit_refusals_total{reason="TokenMissing"}', values: 0x30 0+1x40}
    alert_rule_test:
      - {alertname: MachineConfigServerAuditWouldRefuse, eval_time: 29m}
      - alertname: MachineConfigServerAuditWouldRefuse
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: info, reason: TokenMissing}
            exp_annotations:
              summary: "--auth enforce would have refused a request with TokenMissing."
              description: "Fix its pointer before enforcing."
  - interval: 1m
    input_series:
      - {series: 'mcs_tls_certificate_expiry_timestamp_seconds', values: 31536000x30 86400x40}
    alert_rule_test:
      - {alertname: MachineConfigServerCertificateExpiring, eval_time: 29m}
      - alertname: MachineConfigServerCertificateExpiring
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The serving certificate has under 30 days left."
              description: "Renew it; the server reloads it by itself."
  - interval: 1m
    input_series:
      - {series: 'mcs_connection_faults_total{reason="CertificateRejected"}', values: 0x30 0+5x40}
    alert_rule_test:
      - {alertname: MachineConfigServerCertificateRejected, eval_time: 29m}
      - alertname: MachineConfigServerCertificateRejected
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: critical, reason: CertificateRejected}
            exp_annotations:
              summary: "Clients keep rejecting the serving certificate."
              description: "Run `pointer check` on their pointer."
  - interval: 1m
    input_series:
      - {series: 'mcs_accept_errors_total', values: 0x30 0+5x40}
    alert_rule_test:
      - {alertname: MachineConfigServerOutOfConnections, eval_time: 29m}
      - alertname: MachineConfigServerOutOfConnections
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Connections are waiting for room."
              description: "Raise --max-connections or the descriptor limit."
  - interval: 1m
    input_series:
      - {series: 'mcs_log_lines_dropped_total', values: 0x30 0+5x40}
    alert_rule_test:
      - {alertname: MachineConfigServerLogLinesDropped, eval_time: 29m}
      - alertname: MachineConfigServerLogLinesDropped
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Log lines were dropped."
              description: "Whatever reads the server's stderr is too slow."
  - interval: 1m
    input_series:
      - {series: 'mcs_pointer_sync_errors_total', values: 0x30 0+5x40}
    alert_rule_test:
      - {alertname: PointerSyncFailing, eval_time: 29m}
      - alertname: PointerSyncFailing
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The controller cannot read the cluster or the CA bundle."
              description: "/readyz on its admin address names the cause."
  - interval: 1m
    input_series:
      - {series: 'mcs_pointer_secrets{state="broken"}', values: 0x30 1x40}
    alert_rule_test:
      - {alertname: PointerSecretsLeftBehind, eval_time: 29m}
      - alertname: PointerSecretsLeftBehind
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, state: broken}
            exp_annotations:
              summary: "Some user-data Secrets are broken, and will miss a CA rotation."
              description: "Their Events say why."
  - interval: 1m
    input_series:
      - {series: 'mcs_pointer_token_expiry_timestamp_seconds', values: 0x30 3900x40}
    alert_rule_test:
      - {alertname: PointerTokenExpiring, eval_time: 29m}
      - alertname: PointerTokenExpiring
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "A token in a user-data Secret is about to expire."
              description: "The controller's log says why it was not renewed."
  - interval: 1m
    input_series:
      - {series: 'mcs_task_restarts_total{task="source"}', values: 0x30 1+1x40}
    alert_rule_test:
      - {alertname: MachineConfigServerTaskRestarting, eval_time: 29m}
      - alertname: MachineConfigServerTaskRestarting
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, task: source}
            exp_annotations:
              summary: "The source task ended and was started again."
              description: "The server's log has the cause."
  - interval: 1m
    input_series:
      - {series: 'mcs_problem_info{part="state", impact="optional"}', values: _x30 1x40}
    alert_rule_test:
      - {alertname: MachineConfigServerStateUnavailable, eval_time: 29m}
      - alertname: MachineConfigServerStateUnavailable
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, part: state, impact: optional}
            exp_annotations:
              summary: "The machines' state cannot be written, so no report is accepted and no machine is installed."
              description: "/readyz on the admin address names the cause."
  - interval: 1m
    input_series:
      - {series: 'mcs_machines{pool="worker", state="failed"}', values: 0x30 2x40}
      - {series: 'mcs_machines{pool="worker", state="ready"}', values: 9x70}
    alert_rule_test:
      - {alertname: MachinesFailed, eval_time: 29m}
      - alertname: MachinesFailed
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, pool: worker, state: failed}
            exp_annotations:
              summary: "Pool worker has machines whose installation or first boot failed."
              description: "`machines list --state failed` says what failed."
  - interval: 1m
    input_series:
      - {series: 'mcs_machines{pool="worker", state="overdue"}', values: 0x30 1x40}
      - {series: 'mcs_machines{pool="worker", state="ready"}', values: 9x70}
    alert_rule_test:
      - {alertname: MachinesOverdue, eval_time: 29m}
      - alertname: MachinesOverdue
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, pool: worker, state: overdue}
            exp_annotations:
              summary: "Pool worker has machines that fell silent during their first boot."
              description: "`machines list --state overdue` names the last step. Look at their consoles."
  - interval: 1m
    input_series:
      - {series: mcs_machines_oldest_arming_seconds, values: 86000+60x20}
    alert_rule_test:
      - {alertname: MachinesLeftArmed, eval_time: 5m}
      - alertname: MachinesLeftArmed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A machine has been armed for over a day, and its next network boot erases its disk."
              description: "`machines list --armed` names it, and `machines cancel` disarms it."
  - interval: 1m
    input_series:
      - {series: 'mcs_rollout_state{state="running"}', values: 1x4 0x5}
      - {series: 'mcs_rollout_state{state="halted"}', values: 0x4 1x5}
    alert_rule_test:
      - {alertname: RolloutHalted, eval_time: 4m}
      - alertname: RolloutHalted
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, state: halted}
            exp_annotations:
              summary: "A rollout has halted, and reinstalls no more machines."
              description: "`rollout status` says why. Resume it, cancel it, or start another."
