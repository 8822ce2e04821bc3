# A hostname and a static address for one machine: /config/worker?mac=52:54:00:ab:cd:ef
apiVersion: machineconfigserver.dev/v1alpha1
kind: HostConfig
metadata:
  name: rack7-node1
spec:
  pools: [worker, storage]
  match:
    macs: ["52:54:00:ab:cd:ef"]
  config:
    ignition:
      version: 3.2.0
    storage:
      files:
        - path: /etc/hostname
          mode: 0644
          contents:
            source: data:,rack7-node1%0A
        - path: /etc/NetworkManager/system-connections/static.nmconnection
          mode: 0600
          contents:
            source: data:,%5Bconnection%5D%0Aid=static%0Atype=ethernet%0A%0A%5Bipv4%5D%0Amethod=manual%0Aaddress1=192.0.2.71/24,192.0.2.1%0A
