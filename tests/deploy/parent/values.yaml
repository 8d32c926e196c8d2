global: {}
bridge:
  enabled: true
  fullnameOverride: tmq-bridge
  image:
    repository: tmq-kafka-bridge
  sidecar:
    enabled: true
    podSelector: {app: tdengine}
  secrets:
    tdenginePassword: {name: tmq-bridge, key: tdengine-password}
  config:
    name: plant-a
    mappings:
      - database: power
