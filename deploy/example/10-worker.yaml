# What every worker gets. A role label is enough to make a pool.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 10-worker-base
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  config:
    ignition:
      version: 3.2.0
    storage:
      files:
        - path: /etc/chrony.conf
          mode: 0644
          contents:
            source: data:,pool%20ntp.example.com%20iburst%0Amakestep%201.0%203%0Artcsync%0A
        - path: /etc/ssh/sshd_config.d/40-keys-only.conf
          mode: 0600
          contents:
            source: data:,PasswordAuthentication%20no%0A
    systemd:
      units:
        - name: first-boot-stamp.service
          enabled: true
          contents: |
            [Unit]
            Description=Record when this machine first booted
            ConditionPathExists=!/var/lib/first-boot

            [Service]
            Type=oneshot
            ExecStart=/usr/bin/touch /var/lib/first-boot

            [Install]
            WantedBy=multi-user.target
