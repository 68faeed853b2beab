{{- $namespace := include "gantry.namespace" . }}
{{- /* Without a cluster to ask, this could relabel a namespace that exists. */}}
{{- if and (ne $namespace .Release.Namespace) (include "gantry.seesCluster" .) (not (lookup "v1" "Namespace" "" $namespace)) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  labels:
    pod-security.kubernetes.io/enforce: privileged # The agent mounts the host's socket.
  annotations:
    helm.sh/resource-policy: keep
---
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gantry.metadata" (list . "gantry-config" "config") | nindent 2 }}
    app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
data:
  config.yaml: |
    {{- $policy := pick .Values "clusterName" "updates" "schedule" "rollout" "drain" "reboot" "verify" "hooks" "pools" "tls" "logging" "max_concurrent_updates" "exclude_from_lb_wait_time_in_sec" "scheduler_cron_expression" "update_window_start" "update_window_stop" }}
    {{- /* In an upgrade the old workers read this too. A key that they do not know makes them give their nodes back, so these appear only when they are changed. */}}
    {{- $drain := deepCopy (.Values.drain | default dict) }}
    {{- range $key, $default := dict "keepAvailable" "true" "surge" "true" "roomWait" "1h" "loadBalancerWait" "auto" }}
    {{- if eq (get $drain $key | toString) $default }}{{ $_ := unset $drain $key }}{{ end }}
    {{- end }}
    {{- $_ := set $policy "drain" $drain }}
    {{- $rollout := deepCopy (.Values.rollout | default dict) }}
    {{- if and $rollout.canary (eq (toString $rollout.canary.bake) "auto") }}{{ $_ := unset $rollout.canary "bake" }}{{ end }}
    {{- $_ := set $policy "rollout" $rollout }}
    {{- set $policy "temporal" (pick .Values.temporal "enabled" "address" "namespace") | toYaml | nindent 4 }}
