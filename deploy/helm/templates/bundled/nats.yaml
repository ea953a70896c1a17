{{- if not .Values.nats.existingSecret }}
{{- $it := list . "nats" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "runstead.metadata" $it | nindent 2 }}
spec:
  # Two at once would not know of each other.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "runstead.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "runstead.selector" $it | nindent 8 }}
      annotations:
        checksum/config: {{ .Files.Get "files/nats.conf" | sha256sum | quote }}
    spec:
      {{- include "runstead.podBasics" (list . 10001 "nats") | nindent 6 }}
      volumes:
        - {name: config, configMap: {name: {{ include "runstead.name" $it }}}}
        # The outboxes send again whatever NATS loses.
        - {name: data, emptyDir: {}}
      containers:
        - name: nats
          image: {{ quote .Values.nats.bundled.image }}
          resources: {{ toJson .Values.nats.bundled.resources }}
          {{- include "runstead.confinement" . | nindent 10 }}
          command: [nats-server, --config, /etc/nats/nats.conf, --jetstream, --store_dir, /data]
          args: [--addr, 0.0.0.0, --port, "4222", --http_port, "8222"]
          ports:
            - {name: nats, containerPort: 4222}
            - {name: monitor, containerPort: 8222}
          env:
            {{- range list "RUN_API" "DISPATCHER" "WORKER" "AUDIT" }}
            {{- include "runstead.fromSecret" (list (print . "_PASSWORD") (include "runstead.generatedSecret" $) (print . "_NATS_PASSWORD")) | nindent 12 }}
            {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/nats}
            - {name: data, mountPath: /data}
          readinessProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 3
{{- end }}
