{{/* What the Deployment's container and the sidecar share. */}}
{{- define "tmq-kafka-bridge.container" -}}
{{- $files := include "tmq-kafka-bridge.secretFiles" . | fromYaml }}
{{- $version := ternary (printf "@%s" .Values.image.digest) (printf ":%s" (.Values.image.tag | default .Chart.AppVersion)) (not (empty .Values.image.digest)) -}}
name: tmq-bridge
image: {{ print .Values.image.repository $version | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
args: [run{{ if .Values.sidecar.enabled }}, --wait-for-config{{ end }}]
env:
  - name: TMQ_BRIDGE_CONFIG
    value: /etc/tmq-bridge/config
  - name: TMQ_BRIDGE_HTTP__HOST
    value: {{ quote .Values.http.host }}
  - name: TMQ_BRIDGE_HTTP__PORT
    value: {{ quote .Values.http.port }}
  {{- range $setting, $_ := $files }}
  - name: TMQ_BRIDGE_{{ upper $setting }}_FILE
    value: /etc/tmq-bridge/secrets/{{ $setting }}
  {{- end }}
  {{- range $variable := deepCopy (.Values.env | default list) }}
    {{- if $.Values.sidecar.enabled }}
      {{- range pick ($variable.valueFrom | default dict) "secretKeyRef" "configMapKeyRef" }}
        {{- $_ := set . "optional" true }}
      {{- end }}
    {{- end }}
  {{- list $variable | toYaml | nindent 2 }}
  {{- end }}
ports:
  - name: tmq-bridge
    containerPort: {{ .Values.http.port }}
volumeMounts:
  - name: tmq-bridge-config
    mountPath: /etc/tmq-bridge/config
    readOnly: true
  {{- if $files }}
  - name: tmq-bridge-secrets
    mountPath: /etc/tmq-bridge/secrets
    readOnly: true
  {{- end }}
  - name: tmq-bridge-tmp
    mountPath: /tmp
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
terminationMessagePolicy: FallbackToLogsOnError
{{ pick .Values "resources" "securityContext" | toYaml }}
{{- end }}

{{/*
An item for `initContainers` in TDengine's pod, which also needs "tmq-kafka-bridge.volumes".
It has no probes. A startup probe would hold up TDengine, a readiness probe would take it out of its Service,
and so would each restart by a liveness probe.
*/}}
{{- define "tmq-kafka-bridge.sidecar" -}}
{{- if not .Values.sidecar.enabled }}
  {{- fail "Set sidecar.enabled in the values of tmq-kafka-bridge before including its sidecar." }}
{{- end -}}
- restartPolicy: Always
  {{- include "tmq-kafka-bridge.container" . | nindent 2 }}
{{- end }}
