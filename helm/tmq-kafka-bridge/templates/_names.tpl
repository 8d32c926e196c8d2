{{/* The chart's name is spelt out, since .Chart.Name is the alias in a parent chart. */}}
{{- define "tmq-kafka-bridge.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-tmq-kafka-bridge" .Release.Name) (contains "tmq-kafka-bridge" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "tmq-kafka-bridge.selector" -}}
app.kubernetes.io/name: tmq-kafka-bridge
app.kubernetes.io/instance: {{ include "tmq-kafka-bridge.fullname" . | quote }}
{{- end }}

{{- define "tmq-kafka-bridge.labels" -}}
{{ include "tmq-kafka-bridge.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes `root`, and perhaps a `suffix` for the name and more `labels`. */}}
{{- define "tmq-kafka-bridge.metadata" -}}
metadata:
  name: {{ print (include "tmq-kafka-bridge.fullname" .root) (.suffix | default "") | quote }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    {{- merge (include "tmq-kafka-bridge.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
{{- end }}
