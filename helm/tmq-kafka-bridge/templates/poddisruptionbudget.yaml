{{- if and .Values.podDisruptionBudget.enabled (not .Values.sidecar.enabled) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "tmq-kafka-bridge.metadata" (dict "root" .) }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  {{- /* A stopped mapping makes its pods unready, and must not block a node's drain. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tmq-kafka-bridge.selector" . | nindent 6 }}
{{- end }}
