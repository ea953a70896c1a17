{{/* Templates that are about one kind of pod take (list $ "its-name"). The others take $. */}}

{{/* 40 characters leave room for the longest suffix. */}}
{{- define "runstead.fullname" -}}
{{- $name := contains "runstead" .Release.Name | ternary .Release.Name (print .Release.Name "-runstead") -}}
{{- .Values.fullnameOverride | default $name | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "runstead.name" -}}
{{ include "runstead.fullname" (first .) }}-{{ last . }}
{{- end }}

{{- define "runstead.host" -}}
{{ include "runstead.name" . }}.{{ (first .).Release.Namespace }}.svc.{{ (first .).Values.clusterDomain }}
{{- end }}

{{- define "runstead.selector" -}}
app.kubernetes.io/name: runstead
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "runstead.labels" -}}
{{ include "runstead.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* It ends with the labels, so that more can follow. */}}
{{- define "runstead.metadata" -}}
name: {{ include "runstead.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "runstead.labels" . | nindent 2 }}
{{- end }}

{{- define "runstead.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* The `job` label of this release's metrics. The Prometheus operator names a PodMonitor's job the same way. */}}
{{- define "runstead.job" -}}
{{ .Release.Namespace }}/{{ include "runstead.name" (list . "metrics") }}
{{- end }}

{{- define "runstead.wiring" -}}
{{ get ((first .).Files.Get "files/wiring.yaml" | fromYaml) (last .) | default dict | toYaml }}
{{- end }}

{{/* A service's own values over the defaults. `apply` loads what a worker loads, so it runs as a worker does. */}}
{{- define "runstead.options" -}}
{{- $values := (first .).Values }}
{{- $own := get $values.services (eq (last .) "apply" | ternary "worker" (last .)) | default dict }}
{{- mergeOverwrite (deepCopy $values.defaults) $own | toYaml }}
{{- end }}
