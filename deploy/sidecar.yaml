# One TDengine node with the bridge in its pod. It needs Kubernetes 1.29; docs/deployment.md explains it.
# Put in your image, Kafka, Redis and topics, then:
#   kubectl create secret generic tmq-bridge --from-file tdengine-password
#   kubectl apply -f sidecar.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: tmq-bridge
data:
  bridge.yaml: |
    name: plant-a
    tdengine:
      url: ws://127.0.0.1:6041
    kafka:
      bootstrap_servers: kafka:9092
    redis:
      url: redis://redis:6379/0
    mappings:
      - database: power
---
apiVersion: v1
kind: Service
metadata:
  name: tdengine
spec:
  clusterIP: None
  # TDengine must resolve its own name before it is ready.
  publishNotReadyAddresses: true
  selector:
    app: tdengine
  ports:
    - {name: native, port: 6030}
    - {name: adapter, port: 6041}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tdengine
spec:
  serviceName: tdengine
  replicas: 1
  selector:
    matchLabels:
      app: tdengine
  template:
    metadata:
      labels:
        app: tdengine
    spec:
      # TDengine stops first. The bridge then needs up to 12 s.
      terminationGracePeriodSeconds: 75
      initContainers:
        # No probes: each kind would hold up TDengine, or take it out of its Service.
        - name: tmq-bridge
          restartPolicy: Always
          image: tmq-kafka-bridge:0.3.0
          imagePullPolicy: IfNotPresent
          args: [run, --wait-for-config]
          env:
            - {name: TMQ_BRIDGE_CONFIG, value: /etc/tmq-bridge/config}
            - {name: TMQ_BRIDGE_HTTP__HOST, value: 0.0.0.0}
            - {name: TMQ_BRIDGE_HTTP__PORT, value: "9464"}
            - {name: TMQ_BRIDGE_TDENGINE__PASSWORD_FILE, value: /etc/tmq-bridge/secrets/tdengine__password}
          ports:
            - {name: tmq-bridge, containerPort: 9464}
          volumeMounts:
            - {name: tmq-bridge-config, mountPath: /etc/tmq-bridge/config, readOnly: true}
            - {name: tmq-bridge-secrets, mountPath: /etc/tmq-bridge/secrets, readOnly: true}
            - {name: tmq-bridge-tmp, mountPath: /tmp}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tdengine
          image: tdengine/tsdb:3.3.7.5
          env:
            - {name: TAOS_FQDN, value: tdengine-0.tdengine}
            - {name: TAOS_FIRST_EP, value: tdengine-0.tdengine}
          ports:
            - {name: native, containerPort: 6030}
            - {name: adapter, containerPort: 6041}
          readinessProbe:
            tcpSocket: {port: adapter}
          volumeMounts:
            - {name: data, mountPath: /var/lib/taos}
      # Optional, so that a missing one holds up the bridge alone.
      volumes:
        - name: tmq-bridge-config
          projected:
            sources:
              - configMap: {name: tmq-bridge, optional: true}
        - name: tmq-bridge-secrets
          projected:
            sources:
              - secret:
                  name: tmq-bridge
                  optional: true
                  items:
                    - {key: tdengine-password, path: tdengine__password}
        - name: tmq-bridge-tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
