# The connections are here, and the mappings are in a ConfigMap that someone else keeps:
#   kubectl create configmap bridge-mappings --from-file mappings.yaml
image:
  repository: tmq-kafka-bridge

existingConfigMap: bridge-mappings
config:
  name: plant-a
  tdengine:
    url: ws://tdengine:6041
  kafka:
    bootstrap_servers: kafka:9092
  redis:
    url: redis://redis:6379/0
