{{- $it := list . "test" }}
apiVersion: v1
kind: Pod
metadata:
  {{- include "runstead.metadata" $it | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "runstead.pod" $it | nindent 2 }}
  restartPolicy: Never
  containers:
    - {{- include "runstead.container" $it | nindent 6 }}
      command: [python, -c, {{ .Files.Get "files/round_trip.py" | toJson }}]
      env:
        - {name: GATEWAY_URL, value: "http://{{ include "runstead.host" (list . "gateway") }}:8080"}
        - {name: AGENT, value: {{ quote .Values.test.agent }}}
        - {name: INPUT, value: {{ toJson .Values.test.input | quote }}}
        {{- if .Values.test.tokenSecret }}
        {{- include "runstead.fromSecret" (list "TOKEN" .Values.test.tokenSecret "TOKEN") | nindent 8 }}
        {{- else if not .Values.identity.jwksUrl }}
        {{- include "runstead.fromSecret" (list "RUNSTEAD_JWT_SECRET" (include "runstead.tokensSecret" .) "JWT_SECRET") | nindent 8 }}
        {{- include "runstead.tokenClaims" . | indent 8 }}
        {{- end }}
