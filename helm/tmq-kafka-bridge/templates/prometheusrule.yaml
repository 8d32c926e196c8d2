{{- if .Values.prometheusRule.enabled }}
{{- /* A ServiceMonitor's job is its Service's name. Each release alerts for its own pods only. */}}
{{- $ours := printf "namespace=%q, job=%q" .Release.Namespace (include "tmq-kafka-bridge.fullname" .) }}
{{- $alerts := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- range $group := $alerts.groups }}
  {{- range $rule := $group.rules }}
    {{- $_ := set $rule "expr" (replace `job=~"tmq-bridge.*"` $ours $rule.expr) }}
    {{- with $.Values.prometheusRule.runbookUrl }}
      {{- $_ := set $rule.annotations "runbook_url" (replace "docs/runbook.md" . $rule.annotations.runbook_url) }}
    {{- end }}
  {{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "tmq-kafka-bridge.metadata" (dict "root" . "labels" .Values.prometheusRule.labels) }}
spec:
  {{- toYaml $alerts | nindent 2 }}
{{- end }}
