{{- if not .Values.monitoring.operator }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "runstead.metadata" (list . "prometheus") | nindent 2 }}
data:
  rules.yaml: | {{- include "runstead.rules" . | nindent 4 }}
  scrape.yaml: |
    scrape_configs:
      - job_name: {{ include "runstead.job" . }}
        scrape_interval: 15s
        kubernetes_sd_configs:
          - role: pod
            namespaces: {names: [{{ quote .Release.Namespace }}]}
            selectors:
              - {role: pod, label: "app.kubernetes.io/name=runstead,app.kubernetes.io/instance={{ .Release.Name }}"}
        relabel_configs:
          - {action: keep, source_labels: [__meta_kubernetes_pod_container_port_name], regex: metrics}
          - {source_labels: [__meta_kubernetes_pod_container_name], target_label: component}
          - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
{{- end }}
