# Any other role takes the worker configs and then its own. Spec 2.2 cannot hold this disk layout.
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
