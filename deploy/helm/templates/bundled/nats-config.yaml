{{- if not .Values.nats.existingSecret }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "runstead.metadata" (list . "nats") | nindent 2 }}
data:
  nats.conf: | {{- .Files.Get "files/nats.conf" | nindent 4 }}
{{- end }}
