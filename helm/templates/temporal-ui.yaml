{{- if .Values.temporal.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "gantry.metadata" (list . "gantry-ui" "ui") | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- include "gantry.selector" (list . "ui") | nindent 6 }}
  template:
    metadata:
      {{- include "gantry.podMetadata" (list . (dict "kubectl.kubernetes.io/default-container" "cli") "ui") | nindent 6 }}
    spec:
      automountServiceAccountToken: false
      {{- include "gantry.temporalPod" (list . "ui") | nindent 6 }}
      containers:
        - name: ui
          image: {{ quote .Values.temporal.images.ui }}
          env:
            - { name: TEMPORAL_ADDRESS, value: {{ include "gantry.temporalAddress" . | quote }} }
            - { name: TEMPORAL_TLS_CA, value: /etc/temporal/tls/ca.crt }
            - { name: TEMPORAL_TLS_CERT, value: /etc/temporal/tls/tls.crt }
            - { name: TEMPORAL_TLS_KEY, value: /etc/temporal/tls/tls.key }
            - { name: TEMPORAL_TLS_ENABLE_HOST_VERIFICATION, value: "true" }
            - { name: TEMPORAL_DEFAULT_NAMESPACE, value: {{ quote .Values.temporal.namespace }} }
            - { name: TEMPORAL_NOTIFY_ON_NEW_VERSION, value: "false" }
            - { name: TEMPORAL_DISABLE_NEWS_FETCH, value: "true" }
            # It is reached over plain HTTP, through a port-forward.
            - { name: TEMPORAL_CSRF_COOKIE_INSECURE, value: "true" }
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe: { exec: { command: [wget, -qO/dev/null, "http://127.0.0.1:8080/healthz"] }, timeoutSeconds: 5 }
          # The UI reads the CA only when it starts, so these two restart it when there is a new one.
          startupProbe: { exec: { command: [cp, /etc/temporal/tls/ca.crt, /tmp/ca.crt] }, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 30 }
          livenessProbe: { exec: { command: [cmp, /etc/temporal/tls/ca.crt, /tmp/ca.crt] }, timeoutSeconds: 5 }
          {{- include "gantry.resources" .Values.resources.ui | nindent 10 }}
          securityContext:
            {{- include "gantry.confined" 1000 | nindent 12 }}
          volumeMounts:
            - { name: config, mountPath: /home/ui-server/config/base.yaml, subPath: base.yaml, readOnly: true }
            - { name: tls, mountPath: /etc/temporal/tls, readOnly: true }
            - { name: tmp, mountPath: /tmp }
        # For: kubectl exec deploy/gantry-ui -- temporal workflow list
        - name: cli
          image: {{ quote .Values.temporal.images.adminTools }}
          command: [sh, -c, "trap exit TERM; sleep infinity & wait"]
          env:
            - { name: TEMPORAL_ADDRESS, value: {{ include "gantry.temporalAddress" . | quote }} }
            - { name: TEMPORAL_NAMESPACE, value: {{ quote .Values.temporal.namespace }} }
            - { name: TEMPORAL_TLS_SERVER_CA_CERT_PATH, value: /etc/temporal/tls/ca.crt }
            - { name: TEMPORAL_TLS_CLIENT_CERT_PATH, value: /etc/temporal/tls/tls.crt }
            - { name: TEMPORAL_TLS_CLIENT_KEY_PATH, value: /etc/temporal/tls/tls.key }
          {{- include "gantry.resources" .Values.resources.ui | nindent 10 }}
          securityContext:
            {{- include "gantry.confined" 1000 | nindent 12 }}
          volumeMounts:
            - { name: tls, mountPath: /etc/temporal/tls, readOnly: true }
      volumes:
        - { name: tls, secret: { {{ include "gantry.temporalTls" . }} } }
        - { name: tmp, emptyDir: {} }
        - { name: config, configMap: { name: gantry-ui } }
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gantry.metadata" (list . "gantry-ui" "ui") | nindent 2 }}
data:
  # The UI has no authentication, so only a port-forward may reach it. It reads this file before its image's own.
  base.yaml: "host: 127.0.0.1"
{{- end }}
