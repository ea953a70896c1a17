apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "runstead.metadata" (list . "dashboard") | nindent 2 }}
  {{- range $name, $value := .Values.monitoring.dashboardLabels }}
    {{ $name }}: {{ quote $value }}
  {{- end }}
data:
  runstead.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
