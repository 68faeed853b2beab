apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "gantry.metadata" (list . "gantry-apiserver" "apiserver") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas.apiserver }}
  selector:
    matchLabels:
      {{- include "gantry.selector" (list . "apiserver") | nindent 6 }}
  template:
    metadata:
      {{- include "gantry.podMetadata" (list . dict "apiserver") | nindent 6 }}
    spec:
      serviceAccountName: gantry-apiserver
      {{- include "gantry.pod" (list . .Values.placement.apiserver "apiserver") | nindent 6 }}
      containers:
        - name: apiserver
          image: {{ quote .Values.image }}
          # By default V8 lets garbage grow to several times the live heap.
          command: [node, --max-semi-space-size=4, --heap-growing-percent=30, dist/apiserver/main.js]
          env:
            - { name: GANTRY_CONFIG, value: /etc/gantry/config/config.yaml }
            - { name: GANTRY_NAMESPACE, value: {{ include "gantry.namespace" . | quote }} }
            - { name: GANTRY_LISTEN, value: ":{{ .Values.apiserver_internal_port }}" }
            {{- if .Values.tls.secretName }}
            - { name: GANTRY_TLS_CERT_FILE, value: /etc/gantry/tls/tls.crt }
            - { name: GANTRY_TLS_KEY_FILE, value: /etc/gantry/tls/tls.key }
            {{- end }}
            {{- if .Values.temporal.enabled }}
            - { name: GANTRY_TEMPORAL_SERVER_NAME, value: {{ include "gantry.temporalHost" . | quote }} }
            {{- end }}
            {{- $database := include "gantry.database" . | fromJson }}
            {{- if and $database.hasVolume (not $database.inChart) }}
            - { name: GANTRY_TEMPORAL_CLAIM, value: {{ toJson $database.spec | quote }} }
            {{- end }}
            {{- include "gantry.extraEnv" . | nindent 12 }}
          ports:
            - { name: https, containerPort: {{ .Values.apiserver_internal_port }} }
          readinessProbe: { httpGet: { path: /readyz, port: https, scheme: HTTPS }, periodSeconds: 5, timeoutSeconds: 5 }
          livenessProbe: { httpGet: { path: /healthz, port: https, scheme: HTTPS }, periodSeconds: 20, timeoutSeconds: 10, failureThreshold: 6 }
          {{- include "gantry.resources" .Values.resources.apiserver | nindent 10 }}
          securityContext:
            {{- include "gantry.confined" 1000 | nindent 12 }}
          volumeMounts:
            - { name: config, mountPath: /etc/gantry/config, readOnly: true }
            {{- if .Values.tls.secretName }}
            - { name: tls, mountPath: /etc/gantry/tls, readOnly: true }
            {{- end }}
      volumes:
        - { name: config, configMap: { name: gantry-config } }
        {{- with .Values.tls.secretName }}
        - { name: tls, secret: { secretName: {{ quote . }} } }
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "gantry.metadataWith" (list . "gantry-apiserver" .Values.service "apiserver") | nindent 2 }}
spec:
  selector:
    {{- include "gantry.selector" (list . "apiserver") | nindent 4 }}
  ports:
    - { name: https, port: {{ .Values.apiserver_service_port }}, targetPort: https }
---
{{ include "gantry.pdb" (list . "gantry-apiserver" "apiserver") }}
