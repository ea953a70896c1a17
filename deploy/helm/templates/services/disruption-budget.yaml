{{- range $name, $_ := include "runstead.deployments" . | fromYaml }}
{{- $it := list $ $name }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "runstead.metadata" $it | nindent 2 }}
spec:
  maxUnavailable: {{ (include "runstead.options" $it | fromYaml).maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "runstead.selector" $it | nindent 6 }}
{{- end }}
