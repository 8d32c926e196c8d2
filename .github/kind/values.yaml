fullnameOverride: bridge
image: {repository: tmq-kafka-bridge, tag: ci, pullPolicy: Never}
replicaCount: 2
resources:
  requests: {cpu: 100m}
config:
  name: ci
  tdengine: {url: "ws://tdengine.default:6041"}
  kafka: {bootstrap_servers: "kafka.default:9092"}
  redis: {url: "redis://redis.default:6379"}
  mappings:
    - {database: power, format: json, start: earliest}
