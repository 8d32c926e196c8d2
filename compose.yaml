# The four services that the bridge talks to, for trying it out. They have default passwords or none,
# so their ports are published on loopback only.
#
#   docker compose up --wait
#   TDENGINE_URL=ws://localhost:6041 make demo
name: tmq-kafka-bridge

services:
  tdengine:
    image: tdengine/tsdb:3.3.7.5
    # A native client (taos://) is told this name and must resolve it. WebSocket clients need nothing.
    hostname: tdengine
    environment:
      TAOS_FQDN: tdengine
      TAOS_FIRST_EP: tdengine
      TAOS_TELEMETRY_REPORTING: "0"
      TAOS_CRASH_REPORTING: "0"
      TAOS_DISABLE_EXPLORER: "1"
    ports:
      - 127.0.0.1:6030:6030
      - 127.0.0.1:6041:6041
    volumes:
      - tdengine:/var/lib/taos
    healthcheck: &healthcheck
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/6041"]
      interval: 2s
      retries: 60

  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: "0"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 0@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: HOST://:9092,CONTROLLER://:9093,CONTAINERS://:19092
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,CONTAINERS:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # The defaults need three brokers; with one, no transaction could start.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      <<: *healthcheck
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9092"]

  redis:
    image: redis:7.4
    command: [redis-server, --appendonly, "yes"]
    ports:
      - 127.0.0.1:6379:6379
    volumes:
      - redis:/data
    healthcheck:
      <<: *healthcheck
      test: [CMD, redis-cli, ping]

  schema-registry:
    image: confluentinc/cp-schema-registry:8.0.0
    depends_on:
      kafka:
        condition: service_healthy
    environment:
      SCHEMA_REGISTRY_HOST_NAME: schema-registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: kafka:19092
    ports:
      - 127.0.0.1:8081:8081
    healthcheck:
      <<: *healthcheck
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/8081"]

volumes:
  tdengine:
  kafka:
  redis:
