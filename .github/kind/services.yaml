# What the chart is tried against. Nothing here has a password or keeps its data.
apiVersion: v1
kind: Pod
metadata: {name: tdengine, labels: {app: tdengine}}
spec:
  # The Services' variables, such as KAFKA_PORT, would be taken for settings.
  enableServiceLinks: false
  containers:
    - name: tdengine
      image: tdengine/tsdb:3.3.8.8
      env:
        - {name: TAOS_TELEMETRY_REPORTING, value: "0"}
        - {name: TAOS_CRASH_REPORTING, value: "0"}
      readinessProbe:
        exec: {command: [bash, -c, "taos -k | grep -q 'service ok' && : </dev/tcp/127.0.0.1/6041"]}
        timeoutSeconds: 10
---
apiVersion: v1
kind: Pod
metadata: {name: kafka, labels: {app: kafka}}
spec:
  enableServiceLinks: false
  containers:
    - name: kafka
      image: apache/kafka:4.1.1
      env:
        - {name: KAFKA_NODE_ID, value: "0"}
        - {name: KAFKA_PROCESS_ROLES, value: "broker,controller"}
        - {name: KAFKA_CONTROLLER_QUORUM_VOTERS, value: "0@localhost:9093"}
        - {name: KAFKA_CONTROLLER_LISTENER_NAMES, value: CONTROLLER}
        - {name: KAFKA_LISTENERS, value: "PLAINTEXT://:9092,CONTROLLER://:9093"}
        - {name: KAFKA_ADVERTISED_LISTENERS, value: "PLAINTEXT://kafka.default:9092"}
        - {name: KAFKA_LISTENER_SECURITY_PROTOCOL_MAP, value: "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"}
        - {name: KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR, value: "1"}
        - {name: KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR, value: "1"}
        - {name: KAFKA_TRANSACTION_STATE_LOG_MIN_ISR, value: "1"}
      readinessProbe: {tcpSocket: {port: 9092}}
---
apiVersion: v1
kind: Pod
metadata: {name: redis, labels: {app: redis}}
spec:
  containers:
    - name: redis
      image: redis:7.4
      readinessProbe: {tcpSocket: {port: 6379}}
---
apiVersion: v1
kind: Service
metadata: {name: tdengine}
spec: {selector: {app: tdengine}, ports: [{port: 6041}]}
---
apiVersion: v1
kind: Service
metadata: {name: kafka}
spec: {selector: {app: kafka}, ports: [{port: 9092}]}
---
apiVersion: v1
kind: Service
metadata: {name: redis}
spec: {selector: {app: redis}, ports: [{port: 6379}]}
