# This list replaces the pool's.
vlans:
  - {id: 20, network: 198.51.100.0/24}
  - {id: 30, network: 203.0.113.0/24}
