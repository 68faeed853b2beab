{{- $temporal := .Values.temporal }}
{{- $secrets := dict "temporal-tls" $temporal.tlsSecret "temporal-ca" $temporal.caSecret "temporal-key" $temporal.apiKeySecret "webhook" .Values.notifications.secretName }}
{{- $callSecrets := include "gantry.callSecrets" . | fromJsonArray }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "gantry.metadata" (list . "gantry-worker" "worker") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas.worker }}
  selector:
    matchLabels:
      {{- include "gantry.selector" (list . "worker") | nindent 6 }}
  template:
    metadata:
      {{- include "gantry.podMetadata" (list . (dict "prometheus.io/scrape" "true" "prometheus.io/port" "8080") "worker") | nindent 6 }}
    spec:
      serviceAccountName: gantry-worker
      {{- include "gantry.pod" (list . .Values.placement.controller "worker") | nindent 6 }}
      containers:
        - name: worker
          image: {{ quote .Values.image }}
          # By default V8 lets garbage grow to several times the live heap.
          command: [node, --max-semi-space-size=8, --heap-growing-percent=30, dist/worker.js]
          env:
            - { name: GANTRY_CONFIG, value: /etc/gantry/config/config.yaml }
            - { name: GANTRY_NAMESPACE, value: {{ include "gantry.namespace" . | quote }} }
            - { name: GANTRY_LISTEN, value: ":8080" }
            - { name: MY_POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: TEMPORAL_ADDRESS, value: {{ include "gantry.temporalAddress" . | quote }} }
            - { name: TEMPORAL_NAMESPACE, value: {{ quote $temporal.namespace }} }
            {{- if $temporal.enabled }}
            - { name: GANTRY_TEMPORAL_TLS_DIR, value: /etc/gantry/bundled-tls }
            - { name: GANTRY_TEMPORAL_CA_FILE, value: /etc/gantry/bundled-tls/ca.crt }
            - { name: GANTRY_TEMPORAL_SERVER_NAME, value: {{ include "gantry.temporalHost" . | quote }} }
            {{- end }}
            {{- if $temporal.tls }}
            - { name: TEMPORAL_TLS, value: "true" }
            {{- end }}
            {{- if $temporal.tlsSecret }}
            - { name: GANTRY_TEMPORAL_TLS_DIR, value: /etc/gantry/temporal-tls }
            {{- end }}
            {{- if $temporal.caSecret }}
            - { name: GANTRY_TEMPORAL_CA_FILE, value: /etc/gantry/temporal-ca/ca.crt }
            {{- end }}
            {{- if $temporal.apiKeySecret }}
            - { name: GANTRY_TEMPORAL_API_KEY_FILE, value: /etc/gantry/temporal-key/apiKey }
            {{- end }}
            {{- if $callSecrets }}
            - { name: GANTRY_SECRETS_DIR, value: /etc/gantry/secrets }
            {{- end }}
            {{- if .Values.notifications.secretName }}
            - { name: GANTRY_WEBHOOK_URL_FILE, value: /etc/gantry/webhook/url }
            - { name: GANTRY_WEBHOOK_FORMAT, value: {{ quote .Values.notifications.format }} }
            {{- end }}
            {{- include "gantry.extraEnv" . | nindent 12 }}
          ports:
            - { name: main, containerPort: 8080 }
          readinessProbe: { httpGet: { path: /readyz, port: main }, periodSeconds: 5, timeoutSeconds: 5 }
          livenessProbe: { httpGet: { path: /healthz, port: main }, periodSeconds: 20, timeoutSeconds: 10, failureThreshold: 6 }
          {{- include "gantry.resources" .Values.resources.controller | nindent 10 }}
          securityContext:
            {{- include "gantry.confined" 1000 | nindent 12 }}
          volumeMounts:
            - { name: config, mountPath: /etc/gantry/config, readOnly: true }
            {{- if $temporal.enabled }}
            - { name: bundled-tls, mountPath: /etc/gantry/bundled-tls, readOnly: true }
            {{- end }}
            {{- if $callSecrets }}
            - { name: secrets, mountPath: /etc/gantry/secrets, readOnly: true }
            {{- end }}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - { name: {{ $name }}, mountPath: /etc/gantry/{{ $name }}, readOnly: true }
            {{- end }}
            {{- end }}
      volumes:
        - { name: config, configMap: { name: gantry-config } }
        {{- /* Optional, since a worker that cannot start can neither give nodes back nor say what is missing. */}}
        {{- if $temporal.enabled }}
        - { name: bundled-tls, secret: { optional: true, {{ include "gantry.temporalTls" . }} } }
        {{- end }}
        {{- with $callSecrets }}
        - name: secrets
          projected:
            sources:
              {{- range $secret := . }}
              - secret:
                  name: {{ quote $secret }}
                  optional: true
                  items:
                    {{- range list "token" "username" "password" "ca.crt" }}
                    - { key: {{ . }}, path: {{ printf "%s/%s" $secret . | quote }} }
                    {{- end }}
              {{- end }}
        {{- end }}
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - { name: {{ $name }}, secret: { secretName: {{ quote $secret }}, optional: true } }
        {{- end }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "gantry.metadataWith" (list . "gantry-worker" .Values.service "worker") | nindent 2 }}
spec:
  # Metrics matter most when Temporal is down and the workers are not Ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "gantry.selector" (list . "worker") | nindent 4 }}
  ports:
    - { name: main, port: 80, targetPort: main }
---
{{ include "gantry.pdb" (list . "gantry-worker" "worker") }}
