{{/* files/alerts.yaml with its values filled in, and each alert linked to its section of the operations guide. */}}
{{- define "runstead.rules" -}}
{{- $rules := tpl (.Files.Get "files/alerts.yaml") . | fromYaml }}
{{- range $rules.groups }}
{{- range .rules }}
{{- $_ := set .labels "job" (include "runstead.job" $) }}
{{- $_ := set .labels "namespace" $.Release.Namespace }}
{{- $_ := set .annotations "runbook_url" (print $.Values.monitoring.runbookUrl "#" (lower .alert)) }}
{{- end }}
{{- end }}
{{- toYaml $rules }}
{{- end }}
