{{- if not (and .Values.secrets.existingSecret .Values.postgresql.existingSecret .Values.nats.existingSecret) }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "runstead.generatedSecret" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "runstead.metadata" (list . "generated") | nindent 2 }}
  annotations:
    # The bundled database's volume outlives the release, and is useless without its password.
    helm.sh/resource-policy: keep
data:
  {{- range concat
    (list "WORKER_TOKEN" "DISPATCHER_TOKEN" "RUN_API_TOKEN" "APPLY_TOKEN" "GATEWAY_TOKEN" "TICKET_SECRET" "JWT_SECRET")
    (list "ADMIN_DATABASE_PASSWORD" "RUN_API_DATABASE_PASSWORD" "MANIFEST_DATABASE_PASSWORD" "AUDIT_DATABASE_PASSWORD")
    (list "RUN_API_NATS_PASSWORD" "DISPATCHER_NATS_PASSWORD" "WORKER_NATS_PASSWORD" "AUDIT_NATS_PASSWORD")
  }}
  {{- /* Letters only: NATS reads a password that begins with a digit as a number. */}}
  {{ . }}: {{ get $kept . | default (randAlpha 48 | b64enc) }}
  {{- end }}
{{- end }}
