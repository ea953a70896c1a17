{{- define "runstead.peer" -}}
{podSelector: {matchLabels: {{ include "runstead.selector" . | fromYaml | toJson }}}}
{{- end }}

{{- define "runstead.portOf" -}}
{{- $url := urlParse . -}}
{{ regexFind ":[0-9]+$" $url.host | trimPrefix ":" | default (eq $url.scheme "https" | ternary 443 80) }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $wiring := .Files.Get "files/wiring.yaml" | fromYaml }}
{{- $deployments := include "runstead.deployments" . | fromYaml }}
{{- range $name, $_ := $deployments }}
{{- $_ := set $wiring $name (include "runstead.wiring" (list $ $name) | fromYaml) }}
{{- end }}
{{- $ports := dict "gateway" 8080 "run-api" 50051 "manifest" 50051 "audit" 50051 "postgresql" 5432 "nats" 4222 }}

{{- /* A bundled server is one more pod, which those that need it call. */}}
{{- range $server, $need := dict "postgresql" "databases" "nats" "nats" }}
{{- if not (get $.Values $server).existingSecret }}
{{- range $wiring }}
{{- if get . $need }}{{ $_ := set . "calls" (append (.calls | default list) $server) }}{{ end }}
{{- end }}
{{- $_ := set $wiring $server dict }}
{{- end }}
{{- end }}

{{- range $name, $needs := $wiring }}
{{- $isService := hasKey $deployments $name }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "runstead.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "runstead.selector" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- range $caller, $its := $wiring }}
    {{- if has $name ($its.calls | default list) }}
    - {ports: [{port: {{ get $ports $name }}}], from: [{{ include "runstead.peer" (list $ $caller) }}]}
    {{- end }}
    {{- end }}
    {{- if eq $needs.serves "http" }}
    - {ports: [{port: 8080}], from: {{ toJson $policy.httpClients }}}
    {{- else if and $needs.serves $policy.grpcClients }}
    - {ports: [{port: 50051}], from: {{ toJson $policy.grpcClients }}}
    {{- end }}
    {{- if and $isService $policy.scrapers }}
    - {ports: [{port: 9464}], from: {{ toJson $policy.scrapers }}}
    {{- end }}
  egress:
    {{- if $needs }}
    - {ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}], to: {{ toJson $policy.dns.to }}}
    {{- end }}
    {{- range $needs.calls }}
    - {ports: [{port: {{ get $ports . }}}], to: [{{ include "runstead.peer" (list $ .) }}]}
    {{- end }}
    {{- if and $needs.databases $.Values.postgresql.existingSecret }}
    - {ports: [{port: {{ $policy.postgresql.port }}}], to: {{ toJson $policy.postgresql.to }}}
    {{- end }}
    {{- if and $needs.nats $.Values.nats.existingSecret }}
    - {ports: [{port: {{ $policy.nats.port }}}], to: {{ toJson $policy.nats.to }}}
    {{- end }}
    {{- if and $needs.identity $.Values.identity.jwksUrl }}
    - {ports: [{port: {{ include "runstead.portOf" $.Values.identity.jwksUrl }}}], to: {{ toJson $policy.identity.to }}}
    {{- end }}
    {{- if and $isService (ne $name "dispatcher") $.Values.tracing.endpoint }}
    - {ports: [{port: {{ include "runstead.portOf" $.Values.tracing.endpoint }}}], to: {{ toJson $policy.tracing.to }}}
    {{- end }}
    {{- if $needs.webhooks }}
    {{- range $policy.webhookEgress }}
    - {{ toJson . }}
    {{- end }}
    {{- end }}
    {{- if $needs.project }}
    {{- range $policy.workerEgress }}
    - {{ toJson . }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
