{{/* Each setting that a Secret supplies, as `<section>__<key>: {name, key}`. */}}
{{- define "tmq-kafka-bridge.secretFiles" -}}
{{- $files := dict }}
{{- $settings := dict
  "tdenginePassword" "tdengine__password"
  "tdengineToken" "tdengine__token"
  "tdengineBearerToken" "tdengine__bearer_token"
  "kafkaPassword" "kafka__sasl__password"
  "kafkaOauthClientSecret" "kafka__oauth__client_secret"
  "redisPassword" "redis__password"
  "redisSentinelPassword" "redis__sentinel__password"
  "schemaRegistryOauthClientSecret" "schema_registry__oauth__client_secret"
  "schemaRegistryPassword" "schema_registry__password" }}
{{- range $secret, $source := .Values.secrets }}
  {{- if $source }}{{ $_ := set $files (get $settings $secret) $source }}{{ end }}
{{- end }}
{{- range $service, $parts := .Values.certificates }}
  {{- range $part, $source := $parts }}
    {{- if $source }}{{ $_ := set $files (printf "%s__tls__%s" (snakecase $service | replace "_oauth" "__oauth") $part) $source }}{{ end }}
  {{- end }}
{{- end }}
{{- toYaml $files }}
{{- end }}

{{/*
The pod's volumes. Whole folders are mounted, since Kubernetes never updates a subPath.
A sidecar's sources are optional: a missing one would hold up TDengine, while the bridge can wait for it.
*/}}
{{- define "tmq-kafka-bridge.volumes" -}}
{{- $optional := .Values.sidecar.enabled -}}
- name: tmq-bridge-config
  projected:
    sources:
      {{- if .Values.config }}
      - configMap:
          name: {{ include "tmq-kafka-bridge.fullname" . | quote }}
          optional: {{ $optional }}
      {{- end }}
      {{- with .Values.existingConfigMap }}
      - configMap:
          name: {{ quote . }}
          optional: {{ $optional }}
      {{- end }}
{{- with include "tmq-kafka-bridge.secretFiles" . | fromYaml }}
- name: tmq-bridge-secrets
  projected:
    sources:
      {{- range $setting, $source := . }}
      - secret:
          name: {{ quote $source.name }}
          optional: {{ $optional }}
          items:
            - key: {{ quote $source.key }}
              path: {{ $setting }}
      {{- end }}
{{- end }}
- name: tmq-bridge-tmp
  emptyDir: {}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end }}
