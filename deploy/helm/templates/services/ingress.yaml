{{- define "runstead.ingressAnnotations" -}}
nginx.ingress.kubernetes.io/proxy-buffering: "off"
nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
# Above the gateway's own limit, whose refusal says more.
nginx.ingress.kubernetes.io/proxy-body-size: 11m
# A stream's ticket is in its URL.
nginx.ingress.kubernetes.io/enable-access-log: "false"
{{- end }}

{{- with .Values.ingress }}
{{- if .enabled }}
{{- $it := list $ "gateway" }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "runstead.metadata" $it | nindent 2 }}
  annotations: {{- mergeOverwrite (include "runstead.ingressAnnotations" . | fromYaml) .annotations | toYaml | nindent 4 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls: [{hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }}}]
  {{- end }}
  rules:
    - host: {{ required "ingress.host is needed with ingress.enabled" .host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: {{ include "runstead.name" $it }}, port: {name: http}}}
{{- end }}
{{- end }}
