# One database, and services that need no login. The image is one that the nodes already have.
image:
  repository: tmq-kafka-bridge

config:
  name: plant-a
  tdengine:
    url: ws://tdengine:6041
  kafka:
    bootstrap_servers: kafka:9092
  redis:
    url: redis://redis:6379/0
  mappings:
    - database: power
