{{- /* What values.schema.json cannot say. This file renders nothing. */ -}}
{{- if eq (toString .Values.enabled) "false" }}
{{- fail "enabled is false, which only a parent chart can act on: give its dependency on Gantry the line condition: gantry.enabled" }}
{{- end }}
{{- range $part, $settings := .Values.placement }}
{{- with pick $settings "agent" "controller" "apiserver" "temporal" | keys | sortAlpha | reverse }}
{{- fail (printf "%s %s one level up, under placement, and not under placement.%s; check the indentation" (join " and " .) (gt (len .) 1 | ternary "belong" "belongs") $part) }}
{{- end }}
{{- end }}
{{- if not .Values.image }}
{{- fail "image is required: build it with `make image`, push it, and pass --set image=REGISTRY/gantry:TAG" }}
{{- end }}
{{- if contains "bottlerocket-update-operator" .Values.image }}
{{- fail (printf "image is %q, which is Brupop's image. Remove image from your values to get a released chart's own, or set it to Gantry's" .Values.image) }}
{{- end }}
{{- /* An upgrade that reuses values keeps the image that an earlier chart needed. */}}
{{- with regexFind ":v?0\\.[1-9][0-9]*\\.[0-9]+$" (splitList "@" .Values.image | first) | trimPrefix ":" }}
{{- if semverCompare (printf "<%s" $.Chart.AppVersion) . }}
{{- fail (printf "image is %q, which is older than this chart and cannot run under it. Pass --set image=REGISTRY/gantry:%s, and give a build of your own that tag too" $.Values.image $.Chart.AppVersion) }}
{{- end }}
{{- end }}

{{- $cron := .Values.scheduler_cron_expression | default "" | trim }}
{{- $fields := regexSplit "\\s+" $cron -1 | len }}
{{- if and $cron (not (hasPrefix "@" $cron)) (not (has $fields (list 6 7))) }}
{{- fail (printf "scheduler_cron_expression is %q; it needs six or seven fields, seconds first and Sunday as 1. For Sundays at 08:00 UTC write \"0 0 8 * * Sun\"" $cron) }}
{{- end }}

{{- if and (has $fields (list 6 7)) (regexMatch "(^|[,-])0($|[,/-])" (index (regexSplit "\\s+" $cron -1) (sub (min $fields 6) 1 | int))) }}
{{- fail (printf "scheduler_cron_expression is %q; its day of week runs from 1, which is Sunday, to 7. For Sundays at 08:00 UTC write \"0 0 8 * * Sun\"" $cron) }}
{{- end }}

{{- if and (.Values.schedule).windows (regexMatch "[^*?\\s]" $cron) }}
{{- fail "scheduler_cron_expression and schedule.windows are both set; allowed: one of them" }}
{{- end }}

{{- range include "gantry.policies" . | fromJsonArray }}
{{- $where := .where }}
{{- /* Helm takes an unknown zone for UTC, as it takes every zone where it has no zone data. */}}
{{- $zone := .timeZone | default "UTC" }}
{{- if and (eq (dateInZone "MST" 0 $zone) "UTC") (ne (dateInZone "MST" 0 "Asia/Tokyo") "UTC") (not (regexMatch "(?i)^(Etc/)?(UTC|UCT|Universal|Zulu)$" $zone)) }}
{{- fail (printf "%sschedule.timeZone is %q; write an IANA name such as Europe/Berlin, with its capitals" $where $zone) }}
{{- end }}
{{- range .freezes }}
{{- if gt (include "gantry.freezeDay" (list $where .from)) (include "gantry.freezeDay" (list $where .until)) }}
{{- fail (printf "%sschedule.freezes has one from %s until %s, which ends before it begins" $where (toJson .from) (toJson .until)) }}
{{- end }}
{{- end }}
{{- if not (regexMatch "^(https?://[^ ]+)?$" (.url | default "" | trim)) }}
{{- fail (print $where "rollout.gate.url must be an http or https URL, without spaces") }}
{{- end }}
{{- if ne (empty .url) (empty .query) }}
{{- fail (print $where "rollout.gate needs both url and query, or neither") }}
{{- end }}
{{- end }}

{{- with .Values.temporal }}
{{- if and (not .enabled) (not .address) }}
{{- fail "temporal.address is required when temporal.enabled is false" }}
{{- end }}
{{- if and .enabled (or .address .tls .tlsSecret .caSecret .apiKeySecret) }}
{{- fail "temporal.address, tls, tlsSecret, caSecret and apiKeySecret are for an external Temporal: set temporal.enabled to false" }}
{{- end }}
{{- if and .externalDatabase.host (not .externalDatabase.passwordSecret) }}
{{- fail "temporal.externalDatabase.passwordSecret is required with temporal.externalDatabase.host" }}
{{- end }}
{{- end }}

{{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "bottlerocketshadows.brupop.bottlerocket.aws" }}
{{- if and $crd (ne (dig "metadata" "labels" "app.kubernetes.io/name" "" $crd) "gantry") }}
{{- fail "Brupop is still installed, and Gantry does not run beside it. Uninstall its operator chart, and then its CRD chart. docs/migrating-from-brupop.md has the steps" }}
{{- end }}
