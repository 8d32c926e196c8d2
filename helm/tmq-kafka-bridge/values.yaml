image:
  # Required. No image is published: build the Dockerfile and push it where the cluster can pull it.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  # `sha256:...`, which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent

# The bridge's configuration, as in bridge.yaml. Pods reload it by themselves.
# It goes into a ConfigMap, so passwords and tokens are refused here.
config: {}
# A ConfigMap of yours with .yaml files. They add up with `config`, or replace it if that is empty.
existingConfigMap: ""

# Each is `{name: <Secret>, key: <key>}`. They are mounted as files, so a rotation needs no restart.
secrets:
  tdenginePassword: {}
  tdengineToken: {}
  tdengineBearerToken: {}
  kafkaPassword: {}
  kafkaOauthClientSecret: {}
  redisPassword: {}
  redisSentinelPassword: {}
  schemaRegistryPassword: {}
  schemaRegistryOauthClientSecret: {}

# Each can have `ca`, and `cert` with `key`: PEM files, named as the secrets above are.
certificates:
  tdengine: {}
  kafka: {}
  kafkaOauth: {}
  redis: {}
  schemaRegistry: {}
  schemaRegistryOauth: {}

# Where the status page, /healthz, /readyz, /metrics and /status are served. An IPv6 cluster needs the host "::".
http:
  host: 0.0.0.0
  port: 9464

# More variables, as in a container: OTEL_EXPORTER_OTLP_ENDPOINT, or TMQ_BRIDGE_<SECTION>__<KEY>.
env: []
extraVolumes: []
extraVolumeMounts: []

# Requests equal limits, so that a sidecar does not lower the quality-of-service class of TDengine's pod.
resources:
  requests: {cpu: "1", memory: 512Mi}
  limits: {cpu: "1", memory: 512Mi}

securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
  seccompProfile:
    type: RuntimeDefault

# The names of the resources; `<release>-tmq-kafka-bridge` if empty.
fullnameOverride: ""

sidecar:
  # Leaves out the Deployment. A parent chart then includes "tmq-kafka-bridge.sidecar" in TDengine's pod.
  enabled: false
  # The labels of that pod. With them there is a Service, which a ServiceMonitor needs.
  podSelector: {}

serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s

prometheusRule:
  enabled: false
  labels: {}
  # Where your people can read docs/runbook.md. Each alert links to its entry.
  runbookUrl: ""

# A ConfigMap with the Grafana dashboard, for a Grafana that loads those by label.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# The rest is for the Deployment alone.

# Replicas share each mapping's vgroups. Those beyond the number of vgroups are spares.
replicaCount: 1
strategy: {}
# The bridge needs up to 12 s to commit and leave when a service does not answer.
terminationGracePeriodSeconds: 30

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# The timing of each probe. Its route is fixed.
probes:
  startup: {periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 60}
  liveness: {periodSeconds: 20, timeoutSeconds: 5, failureThreshold: 3}
  readiness: {periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 3}

# An existing account. The bridge does not use the Kubernetes API, so no token is mounted.
serviceAccountName: ""
imagePullSecrets: []
podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
