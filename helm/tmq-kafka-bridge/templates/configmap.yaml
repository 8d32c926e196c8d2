{{- include "tmq-kafka-bridge.checks" . }}
{{- with .Values.config }}
apiVersion: v1
kind: ConfigMap
{{ include "tmq-kafka-bridge.metadata" (dict "root" $) }}
data:
  {{- /* A name that no file of `existingConfigMap` is likely to have, since they share a folder. */}}
  {{- dict "from-helm-values.yaml" (printf "%s\n" (toYaml .)) | toYaml | nindent 2 }}
{{- end }}
