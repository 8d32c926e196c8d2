{{- if or (not .Values.sidecar.enabled) .Values.sidecar.podSelector }}
apiVersion: v1
kind: Service
{{ include "tmq-kafka-bridge.metadata" (dict "root" .) }}
spec:
  clusterIP: None
  {{- /* A pod with a stopped mapping is not ready, and its metrics are the ones that matter. */}}
  publishNotReadyAddresses: true
  selector:
    {{- ternary (toYaml .Values.sidecar.podSelector) (include "tmq-kafka-bridge.selector" .) .Values.sidecar.enabled | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.http.port }}
{{- end }}
