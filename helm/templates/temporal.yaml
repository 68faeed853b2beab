{{- if .Values.temporal.enabled }}
{{- $temporal := .Values.temporal }}
{{- $external := $temporal.externalDatabase }}
{{- $bundled := not $external.host }}
{{- $db := $bundled | ternary (dict "host" "127.0.0.1" "port" 5432 "user" "temporal" "database" "temporal" "visibilityDatabase" "temporal_visibility" "createDatabases" true) $external }}
{{- $caFile := $db.caSecret | empty | ternary "" "/etc/temporal-db/ca.crt" }}
{{- $hasVolume := (include "gantry.database" . | fromJson).hasVolume }}
{{- $serverConfig := .Files.Get "temporal-server.yaml" }}
apiVersion: apps/v1
# A Deployment starts a replacement while the evicted pod still runs, and on one node both could open the volume.
# Without a volume it is the better kind, since it also replaces a pod whose node is lost.
kind: {{ $hasVolume | ternary "StatefulSet" "Deployment" }}
metadata:
  {{- include "gantry.metadata" (list . "gantry-temporal" "temporal") | nindent 2 }}
spec:
  replicas: 1
  {{- if $hasVolume }}
  serviceName: gantry-temporal
  # Otherwise an upgrade could not replace a pod that never became Ready.
  podManagementPolicy: Parallel
  {{- else }}
  strategy: { type: Recreate }
  {{- end }}
  selector:
    matchLabels:
      {{- include "gantry.selector" (list . "temporal") | nindent 6 }}
  template:
    metadata:
      {{- include "gantry.podMetadata" (list . (dict "kubectl.kubernetes.io/default-container" "temporal" "checksum/config" (sha256sum $serverConfig)) "temporal") | nindent 6 }}
    spec:
      automountServiceAccountToken: false
      {{- include "gantry.temporalPod" (list . "temporal") | nindent 6 }}
      securityContext: { fsGroup: 999, fsGroupChangePolicy: OnRootMismatch }
      initContainers:
        {{- if $bundled }}
        # A sidecar: it starts before the schema step and stops after Temporal. It listens on loopback only, so it needs
        # no password, and a pod that starts with an empty database always gets its schema.
        - name: postgres
          restartPolicy: Always
          image: {{ quote $temporal.images.postgres }}
          args: [postgres, -c, listen_addresses=127.0.0.1, -c, max_connections=200]
          env:
            - { name: POSTGRES_USER, value: temporal }
            - { name: POSTGRES_HOST_AUTH_METHOD, value: trust }
            - { name: PGDATA, value: /var/lib/postgresql/data/pgdata }
          startupProbe:
            exec: { command: [pg_isready, -h, 127.0.0.1, -U, temporal] }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          {{- include "gantry.resources" .Values.resources.database | nindent 10 }}
          securityContext:
            {{- include "gantry.confined" 999 | nindent 12 }}
          volumeMounts:
            - { name: data, mountPath: /var/lib/postgresql/data }
            - { name: postgres-run, mountPath: /var/run/postgresql }
            - { name: tmp, mountPath: /tmp }
        {{- end }}
        - name: schema
          image: {{ quote $temporal.images.adminTools }}
          command:
            - sh
            - -ec
            - |
              prepare() {
                export SQL_DATABASE="$1"
                {{- if $db.createDatabases }}
                temporal-sql-tool create-database
                {{- end }}
                temporal-sql-tool setup-schema -v 0.0
                temporal-sql-tool update-schema --schema-dir "/etc/temporal/schema/postgresql/v12/$2/versioned"
              }
              prepare "$DBNAME" temporal
              prepare "$VISIBILITY_DBNAME" visibility
          env:
            - { name: SQL_PLUGIN, value: postgres12 }
            - { name: SQL_HOST, value: {{ quote $db.host }} }
            - { name: SQL_PORT, value: {{ quote $db.port }} }
            - { name: SQL_USER, value: {{ quote $db.user }} }
            - { name: DBNAME, value: {{ quote $db.database }} }
            - { name: VISIBILITY_DBNAME, value: {{ quote $db.visibilityDatabase }} }
            {{- with $db.passwordSecret }}
            - { name: SQL_PASSWORD, valueFrom: { secretKeyRef: { name: {{ quote . }}, key: password } } }
            {{- end }}
            {{- if $db.tls }}
            - { name: SQL_TLS, value: "true" }
            - { name: SQL_TLS_CA_FILE, value: {{ quote $caFile }} }
            - { name: SQL_TLS_DISABLE_HOST_VERIFICATION, value: {{ empty $caFile | quote }} }
            {{- end }}
          {{- include "gantry.resources" .Values.resources.ui | nindent 10 }}
          securityContext:
            {{- include "gantry.confined" 1000 | nindent 12 }}
          {{- if $caFile }}
          volumeMounts:
            - { name: database-ca, mountPath: /etc/temporal-db, readOnly: true }
          {{- end }}
      containers:
        - name: temporal
          image: {{ quote $temporal.images.server }}
          env:
            - { name: TEMPORAL_SERVER_CONFIG_FILE_PATH, value: /etc/temporal/bundled/server.yaml }
            - { name: TEMPORAL_SERVICES, value: "frontend,internal-frontend,history,matching,worker" }
            - { name: POSTGRES_SEEDS, value: {{ quote $db.host }} }
            - { name: DB_PORT, value: {{ quote $db.port }} }
            - { name: POSTGRES_USER, value: {{ quote $db.user }} }
            - { name: DBNAME, value: {{ quote $db.database }} }
            - { name: VISIBILITY_DBNAME, value: {{ quote $db.visibilityDatabase }} }
            {{- with $db.passwordSecret }}
            - { name: POSTGRES_PWD, valueFrom: { secretKeyRef: { name: {{ quote . }}, key: password } } }
            {{- end }}
            {{- if $db.tls }}
            - { name: SQL_TLS_ENABLED, value: "true" }
            - { name: SQL_CA, value: {{ quote $caFile }} }
            - { name: SQL_HOST_VERIFICATION, value: {{ not (empty $caFile) | quote }} }
            {{- end }}
            - { name: TEMPORAL_VERSION_CHECK_DISABLED, value: "1" }
          ports:
            - { name: tls, containerPort: 7236 }
          readinessProbe: { tcpSocket: { port: tls }, periodSeconds: 5 }
          livenessProbe: { tcpSocket: { port: tls }, initialDelaySeconds: 150 }
          {{- include "gantry.resources" .Values.resources.temporal | nindent 10 }}
          securityContext:
            {{- include "gantry.confined" 1000 | nindent 12 }}
          volumeMounts:
            - { name: config, mountPath: /etc/temporal/bundled, readOnly: true }
            - { name: tls, mountPath: /etc/temporal/tls, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            {{- if $caFile }}
            - { name: database-ca, mountPath: /etc/temporal-db, readOnly: true }
            {{- end }}
      volumes:
        - { name: config, configMap: { name: gantry-temporal } }
        - { name: tls, secret: { {{ include "gantry.temporalTls" . }} } }
        - { name: tmp, emptyDir: {} }
        {{- with $db.caSecret }}
        - { name: database-ca, secret: { secretName: {{ quote . }} } }
        {{- end }}
        {{- if $bundled }}
        - { name: postgres-run, emptyDir: {} }
        {{- if $hasVolume }}
        - { name: data, persistentVolumeClaim: { claimName: gantry-temporal } }
        {{- else }}
        - { name: data, emptyDir: {} }
        {{- end }}
        {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gantry.metadata" (list . "gantry-temporal" "temporal") | nindent 2 }}
data:
  config.yaml: |
    {{- .Files.Get "temporal-dynamic-config.yaml" | trim | nindent 4 }}
    # Without this, the membership port 6936 would be open to anyone.
    system.enableRingpopTLS:
      - value: true
  server.yaml: |
    {{- $serverConfig | trim | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "gantry.metadataWith" (list . "gantry-temporal" .Values.service "temporal") | nindent 2 }}
spec:
  selector:
    {{- include "gantry.selector" (list . "temporal") | nindent 4 }}
  ports:
    - { name: tls, port: 7236, targetPort: tls }
    # For kubectl port-forward. The server listens for it on loopback, so a pod that dials it is refused.
    - { name: grpc, port: 7233, targetPort: 7233 }
{{- end }}
{{- $database := include "gantry.database" . | fromJson }}
{{- if $database.inChart }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "gantry.metadata" (list . "gantry-temporal" "temporal") | nindent 2 }}
  annotations:
    argocd.argoproj.io/sync-options: Prune=false
    argocd.argoproj.io/compare-options: IgnoreExtraneous
spec: {{ toJson $database.spec }}
{{- end }}
