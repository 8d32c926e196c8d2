{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "tmq-kafka-bridge.metadata" (dict "root" . "suffix" "-dashboard" "labels" .Values.dashboard.labels) }}
data:
  tmq-kafka-bridge.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
