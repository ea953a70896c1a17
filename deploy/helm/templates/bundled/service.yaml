{{- range $name, $port := dict "postgresql" 5432 "nats" 4222 }}
{{- if not (get $.Values $name).existingSecret }}
---
apiVersion: v1
kind: Service
metadata: {{- include "runstead.metadata" (list $ $name) | nindent 2 }}
spec:
  selector: {{- include "runstead.selector" (list $ $name) | nindent 4 }}
  ports: [{name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}]
{{- end }}
{{- end }}
