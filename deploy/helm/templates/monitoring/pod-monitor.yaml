{{- if .Values.monitoring.operator }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "runstead.metadata" (list . "metrics") | nindent 2 }}
  {{- range $name, $value := .Values.monitoring.labels }}
    {{ $name }}: {{ quote $value }}
  {{- end }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: runstead, app.kubernetes.io/instance: {{ quote .Release.Name }}}
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_container_name], targetLabel: component}
{{- end }}
