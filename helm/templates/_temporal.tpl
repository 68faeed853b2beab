{{- define "gantry.temporalHost" -}}
gantry-temporal.{{ include "gantry.namespace" . }}.svc
{{- end -}}

{{- define "gantry.temporalAddress" -}}
{{- .Values.temporal.enabled | ternary (print (include "gantry.temporalHost" .) ":7236") .Values.temporal.address -}}
{{- end -}}

{{/* The source of a volume with the certificate that the apiserver issues. It leaves out the CA's key. */}}
{{- define "gantry.temporalTls" -}}
secretName: gantry-temporal-tls, items: [{ key: ca.crt, path: ca.crt }, { key: tls.crt, path: tls.crt }, { key: tls.key, path: tls.key }]
{{- end -}}

{{/*
Where the bundled database is kept, as JSON:
- hasVolume: whether it is on the claim gantry-temporal.
- spec: what that claim asks for.
- inChart: whether the chart renders the claim. Helm can only update a bound claim if the chart repeats the fields that
  Kubernetes filled in, and then cannot roll back to a revision without them. So under Helm the apiserver makes the
  claim. One that Helm already owns stays in the chart, since Helm would otherwise delete it.
*/}}
{{- define "gantry.database" -}}
{{- $persistence := .Values.temporal.persistence }}
{{- $wanted := toString $persistence.enabled | lower }}
{{- $blind := not (include "gantry.seesCluster" .) }}
{{- $claim := lookup "v1" "PersistentVolumeClaim" (include "gantry.namespace" .) "gantry-temporal" }}
{{- $found := dig "spec" dict $claim }}

{{- $hasVolume := false }}
{{- if and .Values.temporal.enabled (not .Values.temporal.externalDatabase.host) (ne $wanted "false") }}
{{- $hasVolume = or (eq $wanted "true") $blind $claim $persistence.storageClass }}
{{- if not $hasVolume }}
{{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items }}
{{- $marks := pick (.metadata.annotations | default dict) "storageclass.kubernetes.io/is-default-class" "storageclass.beta.kubernetes.io/is-default-class" }}
{{- $hasVolume = or $hasVolume (has "true" (values $marks)) }}
{{- end }}
{{- end }}
{{- end }}

{{- $class := $persistence.storageClass }}
{{- if and $hasVolume $class $found.volumeName (ne $class ($found.storageClassName | default "")) }}
{{- fail (printf "temporal.persistence.storageClass is %q, but the claim gantry-temporal already has a volume of the class %q, and Kubernetes cannot change that. \"The database\" in docs/installing.md says how to replace it" $class ($found.storageClassName | default "")) }}
{{- end }}

{{- $helmOwnsIt := hasKey (dig "metadata" "annotations" dict $claim) "meta.helm.sh/release-name" }}
{{- $inChart := or (and $blind $hasVolume) (and $helmOwnsIt (or $hasVolume $found.volumeName)) }}
{{- $spec := dict "accessModes" (list "ReadWriteOnce") "resources" (dict "requests" (dict "storage" $persistence.size)) }}
{{- if $inChart }}{{ $spec = merge $spec (pick $found "storageClassName" "volumeName") }}{{ end }}
{{- if and $hasVolume $class }}{{ $spec = set $spec "storageClassName" $class }}{{ end }}
{{- dict "hasVolume" (not (empty $hasVolume)) "inChart" (not (empty $inChart)) "spec" $spec | toJson }}
{{- end -}}
