{{- if not .Values.postgresql.existingSecret }}
{{- $it := list . "postgresql" }}
{{- $bundled := .Values.postgresql.bundled }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "runstead.metadata" $it | nindent 2 }}
spec:
  serviceName: {{ include "runstead.name" $it }}
  selector:
    matchLabels: {{- include "runstead.selector" $it | nindent 6 }}
  template:
    metadata:
      # Without the version, which would restart the database at every upgrade.
      labels: {{- include "runstead.selector" $it | nindent 8 }}
    spec:
      {{- include "runstead.podBasics" (list . 999 "postgresql") | nindent 6 }}
      volumes:
        - {name: sockets, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
      containers:
        - name: postgresql
          image: {{ quote $bundled.image }}
          resources: {{ toJson $bundled.resources }}
          {{- include "runstead.confinement" . | nindent 10 }}
          ports: [{name: postgresql, containerPort: 5432}]
          env:
            - {name: PGDATA, value: /var/lib/postgresql/data/cluster}
            {{- include "runstead.fromSecret" (list "POSTGRES_PASSWORD" (include "runstead.generatedSecret" .) "ADMIN_DATABASE_PASSWORD") | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: sockets, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
          # Over TCP, because the server that the image starts to make the cluster answers on the socket.
          readinessProbe:
            exec: {command: [pg_isready, -U, postgres, -h, 127.0.0.1]}
            periodSeconds: 3
            timeoutSeconds: 3
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ $bundled.storage }}}}
        {{- with $bundled.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
{{- end }}
