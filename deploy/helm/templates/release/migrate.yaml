{{- /*
An ordinary Job, and not a hook. Before the install, a hook would find neither the bundled database nor the Secret.
After it, `--wait` would wait for ever for services that are not ready until they are migrated.
*/}}

{{- define "runstead.migration" -}}
{{- $it := list . "migrate" -}}
metadata: {{- include "runstead.podMetadata" $it | nindent 2 }}
spec:
  {{- include "runstead.pod" $it | nindent 2 }}
  restartPolicy: Never
  {{- if not .Values.postgresql.existingSecret }}
  initContainers:
    - name: wait-for-postgresql
      image: {{ quote .Values.postgresql.bundled.image }}
      command: [sh, -c, 'until pg_isready -U postgres -h "$0"; do sleep 1; done', {{ include "runstead.host" (list . "postgresql") }}]
      resources: {{ toJson .Values.defaults.resources }}
      {{- include "runstead.confinement" . | nindent 6 }}
  {{- end }}
  containers:
    - {{- include "runstead.container" $it | nindent 6 }}
      command: [runstead, migrate]
      env: {{- include "runstead.connections" $it | indent 8 }}
{{- end }}

{{- $pod := include "runstead.migration" . }}
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, so each release has its own. The pod counts too, since `helm template` has no revisions.
  name: {{ include "runstead.name" (list . "migrate") }}-{{ print .Release.Revision $pod | sha256sum | trunc 8 }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "runstead.labels" (list . "migrate") | nindent 4 }}
spec:
  backoffLimit: 6
  template: {{- $pod | nindent 4 }}
