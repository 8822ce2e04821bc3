apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hostconfigs.machineconfigserver.dev
spec:
  group: machineconfigserver.dev
  scope: Cluster
  names: {kind: HostConfig, listKind: HostConfigList, plural: hostconfigs, singular: hostconfig}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Pools, type: string, jsonPath: .spec.pools}
        - {name: MACs, type: string, jsonPath: .spec.match.macs}
        - {name: Hostnames, type: string, jsonPath: .spec.match.hostnames}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: An Ignition config that is merged over a pool's for some of its machines.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [match]
              properties:
                pools:
                  description: The pools that it applies to. Empty means all.
                  type: array
                  items: {type: string, minLength: 1, maxLength: 253}
                match:
                  description: Any one value matches.
                  type: object
                  x-kubernetes-validations:
                    - message: list at least one MAC, hostname, UUID, serial or address
                      rule: >-
                        (has(self.macs) && size(self.macs) > 0) ||
                        (has(self.hostnames) && size(self.hostnames) > 0) ||
                        (has(self.uuids) && size(self.uuids) > 0) ||
                        (has(self.serials) && size(self.serials) > 0) ||
                        (has(self.addresses) && size(self.addresses) > 0)
                  properties:
                    macs:
                      description: In colon, hyphen or dotted form, and in any case.
                      type: array
                      items:
                        type: string
                        pattern: ^([0-9A-Fa-f]{2}(:[0-9A-Fa-f]{2}){5}|[0-9A-Fa-f]{2}(-[0-9A-Fa-f]{2}){5}|[0-9A-Fa-f]{4}(\.[0-9A-Fa-f]{4}){2})$
                    hostnames:
                      description: In any case.
                      type: array
                      items: {type: string, minLength: 1, maxLength: 255}
                    uuids:
                      description: In any case.
                      type: array
                      items: {type: string, minLength: 1, maxLength: 255}
                    serials:
                      description: Compared exactly.
                      type: array
                      items: {type: string, minLength: 1, maxLength: 255}
                    addresses:
                      description: IP addresses or CIDRs of the peer.
                      type: array
                      items: {type: string, pattern: '^[0-9A-Fa-f:.]+(/[0-9]{1,3})?$'}
                allowOverride:
                  description: Whether it may replace a path or unit of the pool. The node's daemon would see drift.
                  type: boolean
                hostTokenOnly:
                  description: Whether it is served only to a token that names this host.
                  type: boolean
                config:
                  description: An Ignition config, in spec 2.0 to 3.6. The server validates it.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
