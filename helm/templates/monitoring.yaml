{{- $prometheus := .Values.prometheus }}
{{- if $prometheus.controller.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "gantry.metadata" (list . "gantry-worker" "worker") | nindent 2 }}
    {{- range $key, $value := $prometheus.labels }}
    {{ $key }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "gantry.selector" (list . "worker") | nindent 6 }}
  endpoints:
    - { port: main, path: /metrics }
{{- end }}
{{- if $prometheus.rules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "gantry.metadata" (list . "gantry" "worker") | nindent 2 }}
    {{- range $key, $value := $prometheus.labels }}
    {{ $key }}: {{ quote $value }}
    {{- end }}
spec:
  {{- .Files.Get "alerts.yaml" | replace "GANTRY_NAMESPACE" (include "gantry.namespace" .) | replace "DOCS_URL" (trimSuffix "/" $prometheus.rules.docsUrl) | nindent 2 }}
{{- end }}
{{- if $prometheus.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: gantry-dashboard
  namespace: {{ $prometheus.dashboard.namespace | default (include "gantry.namespace" .) | quote }}
  labels:
    app.kubernetes.io/name: gantry
    {{- range $key, $value := $prometheus.dashboard.labels }}
    {{ $key }}: {{ quote $value }}
    {{- end }}
data:
  gantry.json: {{ .Files.Get "dashboard.json" | quote }}
{{- end }}
