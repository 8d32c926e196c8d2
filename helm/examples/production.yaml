# Two replicas, TLS and a login everywhere, and monitoring through the Prometheus Operator.
image:
  repository: tmq-kafka-bridge

replicaCount: 2

config:
  name: plant-a
  tdengine:
    url: wss://tdengine:6041
    user: bridge
  kafka:
    bootstrap_servers: [kafka-0:9093, kafka-1:9093, kafka-2:9093]
    sasl: {mechanism: scram-sha-512, user: bridge}
    replication_factor: 3
  redis:
    url: rediss://redis:6379/0
  schema_registry:
    url: https://schema-registry:8081
    user: bridge
  log:
    format: json
  mappings:
    - database: power
      kafka_topic: "plant.{stable}"
      topic:
        partitions: 12
        config: {retention.ms: 604800000}

secrets:
  tdenginePassword: {name: bridge-logins, key: tdengine}
  kafkaPassword: {name: bridge-logins, key: kafka}
  redisPassword: {name: bridge-logins, key: redis}
  schemaRegistryPassword: {name: bridge-logins, key: schema-registry}

certificates:
  tdengine:
    ca: {name: bridge-tls, key: ca.crt}
  kafka:
    ca: {name: bridge-tls, key: ca.crt}
    cert: {name: bridge-tls, key: tls.crt}
    key: {name: bridge-tls, key: tls.key}
  redis:
    ca: {name: bridge-tls, key: ca.crt}
  schemaRegistry:
    ca: {name: bridge-tls, key: ca.crt}

env:
  - name: OTEL_EXPORTER_OTLP_ENDPOINT
    value: http://otel-collector:4318

topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        app.kubernetes.io/name: tmq-kafka-bridge

serviceMonitor:
  enabled: true
prometheusRule:
  enabled: true
dashboard:
  enabled: true
