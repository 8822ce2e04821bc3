# `master` takes only its own configs.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 10-master-base
  labels:
    machineconfiguration.openshift.io/role: master
spec:
  kernelArguments:
    - nosmt
  config:
    ignition:
      version: 3.2.0
    storage:
      files:
        - path: /etc/chrony.conf
          mode: 0644
          contents:
            source: data:,pool%20ntp.example.com%20iburst%0Amakestep%201.0%203%0Artcsync%0Aallow%20192.0.2.0/24%0A
