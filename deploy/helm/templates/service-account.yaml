apiVersion: v1
kind: ServiceAccount
metadata: {{- include "runstead.metadata" (list . "pods") | nindent 2 }}
automountServiceAccountToken: false
