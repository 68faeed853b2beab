{{/* The top-level policy and each pool's, with what it inherits, as a JSON list. It has only what templates read. */}}
{{- define "gantry.policies" -}}
{{- $all := list -}}
{{- $top := dict "values" (toJson .Values | fromJson) -}}
{{- range $own := prepend (.Values.pools | default list) $top.values -}}
{{- $policy := dict "where" (hasKey $own "name" | ternary (printf "pool %v: " $own.name) "") -}}
{{- range $path := list "rollout.gate.url" "rollout.gate.query" "rollout.gate.secretName" "drain.surge" "drain.crashLoopOverride.enabled" "drain.crashLoopOverride.namespaces" "hooks.beforeDrain" "hooks.afterUncordon" "schedule.timeZone" "schedule.freezes" -}}
{{- range $source := list $top.values $own -}}
{{- $found := $source -}}
{{- range splitList "." $path -}}
{{- if kindIs "map" $found }}{{ $found = index $found . }}{{ end -}}
{{- end -}}
{{- if not (kindIs "invalid" $found) }}{{ $_ := set $policy (splitList "." $path | last) $found }}{{ end -}}
{{- end -}}
{{- end -}}
{{- $all = append $all (set $policy "hooks" (concat ($policy.beforeDrain | default list) ($policy.afterUncordon | default list))) -}}
{{- end -}}
{{- toJson $all -}}
{{- end -}}

{{/* The names of the Secrets that gates and hooks use, as a JSON list. */}}
{{- define "gantry.callSecrets" -}}
{{- $names := list -}}
{{- range include "gantry.policies" . | fromJsonArray -}}
{{- range append (.hooks | default list) . }}{{ $names = append $names (.secretName | default "") }}{{ end -}}
{{- end -}}
{{- $names | compact | uniq | sortAlpha | toJson -}}
{{- end -}}
