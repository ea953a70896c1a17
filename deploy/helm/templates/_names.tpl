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

{{/* The Deployments, as the keys of a map: one for each service, and worker-NAME for each pool of workers. */}}
{{- define "runstead.deployments" -}}
{{- range $name, $_ := .Values.services }}
{{ $name }}: {}
{{- end }}
{{- range $pool, $_ := .Values.workerPools }}
worker-{{ $pool }}: {}
{{- end }}
{{- end }}

{{/* The service that a pod runs. It is the pod's own name, except in a pool of workers. */}}
{{- define "runstead.service" -}}
{{ hasPrefix "worker-" (last .) | ternary "worker" (last .) }}
{{- end }}

{{/* The pool that a pod belongs to, if any. */}}
{{- define "runstead.pool" -}}
{{ hasPrefix "worker-" (last .) | ternary (trimPrefix "worker-" (last .)) "" }}
{{- end }}

{{- define "runstead.wiring" -}}
{{ get ((first .).Files.Get "files/wiring.yaml" | fromYaml) (include "runstead.service" .) | default dict | toYaml }}
{{- end }}

{{/* A pool's values over its service's, over the defaults. `apply` loads what a worker loads, so it runs as a worker does. */}}
{{- define "runstead.options" -}}
{{- $values := (first .).Values }}
{{- $own := get $values.services (eq (last .) "apply" | ternary "worker" (include "runstead.service" .)) | default dict }}
{{- $pooled := dig (include "runstead.pool" .) "worker" dict $values.workerPools }}
{{- mergeOverwrite (deepCopy $values.defaults) (deepCopy $own) $pooled | toYaml }}
{{- end }}
