{{/* What the schema cannot say with a remedy. The bridge validates `config` itself. No message quotes a value. */}}
{{- define "tmq-kafka-bridge.checks" -}}
{{- $config := .Values.config | default dict }}
{{- $problems := list }}
{{- if not .Values.image.repository }}
  {{- $problems = append $problems "Set image.repository. No image is published: build the Dockerfile, and push it where the cluster can pull it." }}
{{- end }}
{{- if not (or .Values.existingConfigMap (and $config.name (hasKey $config "mappings"))) }}
  {{- $problems = append $problems "Set config.name and config.mappings, or name a ConfigMap that has them in existingConfigMap. helm/examples/minimal.yaml is a start." }}
{{- end }}
{{- if $config.http }}
  {{- $problems = append $problems "Move config.http to the chart's own http.host and http.port, which the probes and the Service follow." }}
{{- end }}
{{- if and .Values.sidecar.enabled .Values.serviceMonitor.enabled (not .Values.sidecar.podSelector) }}
  {{- $problems = append $problems "Set sidecar.podSelector to the labels of TDengine's pod, or the ServiceMonitor finds nothing." }}
{{- end }}
{{- if and .Values.sidecar.enabled (semverCompare "<1.29.0-0" .Capabilities.KubeVersion.Version) }}
  {{- $problems = append $problems "A sidecar needs Kubernetes 1.29. On this cluster it would keep TDengine from starting: use the Deployment." }}
{{- end }}
{{- range $path := include "tmq-kafka-bridge.secretsIn" (dict "value" (omit $config "mappings") "path" "config") | splitList "\n" | compact }}
  {{- $problems = append $problems (printf "%s holds a secret, which would go into a ConfigMap. Put it in a Secret, and name that in `secrets`, `certificates` or `env`." $path) }}
{{- end }}
{{- if $problems }}
  {{- fail (printf "\n\n- %s" (join "\n- " $problems)) }}
{{- end }}
{{- end }}

{{/* The paths below `value` that hold a secret, one a line. */}}
{{- define "tmq-kafka-bridge.secretsIn" -}}
{{- if kindIs "map" .value }}
  {{- range $key, $value := .value }}
    {{- include "tmq-kafka-bridge.secretsIn" (dict "value" $value "path" (printf "%s.%s" $.path $key)) }}
  {{- end }}
{{- else if not (kindIs "invalid" .value) }}
  {{- $named := regexMatch `(?i)\.(password|passphrase|token|bearer_token|secret|client_secret|key\.pem|jaas\.config|oauthbearer\.config)$` .path }}
  {{- $inUrl := and (regexMatch `[._]url$` .path) (regexMatch `:.*@|[?&]token=` (toString .value | replace "://" "")) }}
  {{- if or $named $inUrl }}
    {{- printf "%s\n" .path }}
  {{- end }}
{{- end }}
{{- end }}
