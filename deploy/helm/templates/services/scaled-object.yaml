{{- if .Values.keda.enabled }}
{{- $it := list . "worker" }}
{{- $job := include "runstead.job" . }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "runstead.metadata" $it | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "runstead.name" $it }}}
  minReplicaCount: {{ .Values.keda.minReplicas }}
  maxReplicaCount: {{ .Values.keda.maxReplicas }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "keda.prometheusUrl is needed with keda.enabled" .Values.keda.prometheusUrl | quote }}
        # On the queue alone, workers that keep up with it would be taken away.
        query: max(runstead_queue_depth{job="{{ $job }}"}) + max(runstead_runs_running{job="{{ $job }}"})
        threshold: {{ quote .Values.keda.runsPerWorker }}
        ignoreNullValues: "false"
      {{- with .Values.keda.authenticationRef }}
      authenticationRef: {name: {{ quote . }}}
      {{- end }}
{{- end }}
