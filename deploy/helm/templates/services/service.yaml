{{- range $name, $_ := .Values.services }}
{{- $it := list $ $name }}
{{- with (include "runstead.wiring" $it | fromYaml).serves }}
---
apiVersion: v1
kind: Service
metadata: {{- include "runstead.metadata" $it | nindent 2 }}
spec:
  selector: {{- include "runstead.selector" $it | nindent 4 }}
  {{- if eq . "grpc" }}
  # Headless, so that a caller learns every replica's address and spreads its calls itself.
  clusterIP: None
  ports: [{name: grpc, port: 50051, targetPort: grpc, appProtocol: grpc}]
  {{- else }}
  ports: [{name: http, port: 8080, targetPort: http, appProtocol: http}]
  {{- end }}
{{- end }}
{{- end }}
