{{- if not .Values.sidecar.enabled }}
apiVersion: apps/v1
kind: Deployment
{{ include "tmq-kafka-bridge.metadata" (dict "root" .) }}
spec:
  replicas: {{ .Values.replicaCount }}
  {{- with .Values.strategy }}
  strategy:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "tmq-kafka-bridge.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "tmq-kafka-bridge.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- /* No checksum of the configuration: the bridge reloads it, and unchanged mappings do not pause. */}}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key, $value := pick .Values "serviceAccountName" "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - {{ include "tmq-kafka-bridge.container" . | indent 10 | trim }}
          {{- range $probe, $route := dict "startup" "/healthz" "liveness" "/healthz" "readiness" "/readyz" }}
          {{ $probe }}Probe:
            httpGet:
              path: {{ $route }}
              port: tmq-bridge
            {{- with get $.Values.probes $probe }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
      volumes:
        {{- include "tmq-kafka-bridge.volumes" . | nindent 8 }}
{{- end }}
