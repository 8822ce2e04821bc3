apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
enableServer: false
makeIPTablesUtilChains: false
evictionHard: {nodefs.available: 1%}
localStorageCapacityIsolation: false
# A starved emulator can take more than the usual two minutes to start a container.
runtimeRequestTimeout: 15m
