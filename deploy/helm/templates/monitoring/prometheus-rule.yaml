{{- if .Values.monitoring.operator }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "runstead.metadata" (list . "alerts") | nindent 2 }}
  {{- range $name, $value := .Values.monitoring.labels }}
    {{ $name }}: {{ quote $value }}
  {{- end }}
spec: {{- include "runstead.rules" . | nindent 2 }}
{{- end }}
