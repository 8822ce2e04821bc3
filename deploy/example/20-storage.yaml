# A custom pool takes the worker configs and then its own.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata:
  name: storage
spec:
  machineConfigSelector:
    matchExpressions:
      - {key: machineconfiguration.openshift.io/role, operator: In, values: [worker, storage]}
  nodeSelector:
    matchLabels:
      node-role.kubernetes.io/storage: ""
---
# Spec 2.2 cannot hold this disk layout.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 20-storage-disk
  labels:
    machineconfiguration.openshift.io/role: storage
spec:
  config:
    ignition:
      version: 3.2.0
    storage:
      disks:
        - device: /dev/disk/by-id/virtio-data
          partitions:
            - {number: 1, label: data, sizeMiB: 102400}
      filesystems:
        - {device: /dev/disk/by-partlabel/data, format: xfs, label: data}
