{{- range $name, $_ := include "runstead.deployments" . | fromYaml }}
{{- $it := list $ $name }}
{{- $scaling := (include "runstead.options" $it | fromYaml).autoscaling }}
{{- if and $scaling.enabled (not (and (eq $name "worker") $.Values.keda.enabled)) }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "runstead.metadata" $it | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "runstead.name" $it }}}
  minReplicas: {{ $scaling.minReplicas }}
  maxReplicas: {{ $scaling.maxReplicas }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ $scaling.cpuPercent }}}}
{{- end }}
{{- end }}
