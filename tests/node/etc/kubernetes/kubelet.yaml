apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
enableServer: false
makeIPTablesUtilChains: false
evictionHard: {nodefs.available: 1%}
localStorageCapacityIsolation: false
