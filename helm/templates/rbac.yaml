{{- range list "worker" "apiserver" "agent" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "gantry.metadataWith" (list $ (print "gantry-" .) $.Values.serviceAccount .) | nindent 2 }}
---
{{- end }}
# The agent has no rights at all: its token only proves to the apiserver which node it is on.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gantry-worker
rules:
  - { apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch] }
  - { apiGroups: [""], resources: [pods], verbs: [get, list, watch] }
  - { apiGroups: [""], resources: [pods/eviction, events], verbs: [create] }
  - { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch] }
  # How many pods a workload can spare, where they can go, and what depends on them.
  - { apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get, list, watch] }
  - { apiGroups: [batch], resources: [jobs], verbs: [list, watch] }
  - { apiGroups: [""], resources: [services, persistentvolumes], verbs: [list, watch] }
  # Whether a node that never rebooted is alive.
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get] }
  # Whether anything in admission could refuse an eviction, and which pods serve a webhook.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations, validatingadmissionpolicies]
    verbs: [list, watch]
  # Whether the authors of commands are checked.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [gantry-authors]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "gantry.metadata" (list . "gantry-worker" "worker") | nindent 2 }}
rules:
  - apiGroups: [brupop.bottlerocket.aws]
    resources: [bottlerocketshadows]
    verbs: [get, list, watch, create, patch, delete]
  - { apiGroups: [brupop.bottlerocket.aws], resources: [bottlerocketshadows/status], verbs: [patch] }
  - { apiGroups: [gantry.bottlerocket.aws], resources: [nodeupdates], verbs: [get, list, watch, create, patch, delete] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [gantry-state], verbs: [get, list, watch, patch] }
  # people.yaml explains these. The last two are for the command line in this pod.
  - { apiGroups: [gantry.bottlerocket.aws], resources: [fleetstate], verbs: [update, operate, approve] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [gantry-config], verbs: [get] }
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [gantry-history{{ range until 128 }}, gantry-history-{{ . }}{{ end }}]
    verbs: [get, patch, delete]
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [gantry-planner], verbs: [get, patch] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
  # For an uninstall, which makes the chart the owner of these. Some clusters allow that only to whoever may delete them.
  - { apiGroups: [""], resources: [configmaps], resourceNames: [gantry-state, gantry-ca], verbs: [patch, delete] }
  - { apiGroups: [""], resources: [secrets], resourceNames: [gantry-temporal-tls], verbs: [patch, delete] }
  - { apiGroups: [""], resources: [persistentvolumeclaims], resourceNames: [gantry-temporal], verbs: [get, patch, delete] }
  # For the command line in this pod, to say why agents are missing.
  - { apiGroups: [""], resources: [events], verbs: [list] }
  # To annotate a pod of Gantry's, which makes its kubelet refresh the mounted certificates.
  - { apiGroups: [""], resources: [pods/status], verbs: [patch] }
  # To make gantry-state and the history. RBAC cannot limit a create by name.
  - { apiGroups: [""], resources: [configmaps], verbs: [create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gantry-apiserver
rules:
  - { apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create] }
  - { apiGroups: [""], resources: [nodes], verbs: [get, list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "gantry.metadata" (list . "gantry-apiserver" "apiserver") | nindent 2 }}
rules:
  - { apiGroups: [brupop.bottlerocket.aws], resources: [bottlerocketshadows], verbs: [get, list, watch, create] }
  - { apiGroups: [brupop.bottlerocket.aws], resources: [bottlerocketshadows/status], verbs: [patch] }
  # Whether Brupop runs in this namespace, where the shadows would be its own.
  - { apiGroups: [""], resources: [pods], verbs: [list, watch] }
  {{- if not .Values.tls.secretName }}
  - { apiGroups: [""], resources: [secrets, configmaps], verbs: [create] }
  - { apiGroups: [""], resources: [secrets], resourceNames: [gantry-apiserver-tls], verbs: [get, patch, delete] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [gantry-ca], verbs: [get, patch] }
  {{- end }}
  {{- if .Values.temporal.enabled }}
  # The bundled Temporal's certificate and volume claim.
  - { apiGroups: [""], resources: [secrets, persistentvolumeclaims], verbs: [create] }
  - { apiGroups: [""], resources: [secrets], resourceNames: [gantry-temporal-tls], verbs: [get, patch] }
  - { apiGroups: [""], resources: [persistentvolumeclaims], resourceNames: [gantry-temporal], verbs: [get, patch, delete] }
  {{- end }}
{{- range list "worker" "apiserver" }}
{{- $name := print "gantry-" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
{{ include "gantry.bindTo" (list $ "ClusterRole" $name $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "gantry.metadata" (list $ $name .) | nindent 2 }}
{{ include "gantry.bindTo" (list $ "Role" $name $name) }}
{{- end }}

{{- /* An empty name stands for every namespace. */}}
{{- $overridden := list }}
{{- $cronJobs := dict }}
{{- range include "gantry.policies" . | fromJsonArray }}
{{- if eq (toString .enabled | lower) "true" }}
{{- $overridden = concat $overridden (.namespaces | default (list "")) | uniq }}
{{- end }}
{{- range .hooks }}
{{- with .cronJob }}
{{- $_ := set $cronJobs (dir .) (append (get $cronJobs (dir .) | default list) (base .) | uniq) }}
{{- end }}
{{- end }}
{{- end }}

{{- if $overridden }}
---
# The right to delete workload pods exists only while the override is on, and only where it applies.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gantry-crashloop-override
rules:
  - { apiGroups: [""], resources: [pods], verbs: [delete] }
{{- range has "" $overridden | ternary (list "") $overridden }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ empty . | ternary "ClusterRoleBinding" "RoleBinding" }}
metadata:
  name: gantry-crashloop-override
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
{{ include "gantry.bindTo" (list $ "ClusterRole" "gantry-crashloop-override" "gantry-worker") }}
{{- end }}
{{- end }}

{{- range $namespace, $names := $cronJobs }}
---
# The right to make Jobs exists only in the namespaces that hooks name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gantry-hooks
  namespace: {{ quote $namespace }}
rules:
  - { apiGroups: [batch], resources: [cronjobs], resourceNames: {{ toJson $names }}, verbs: [get] }
  - { apiGroups: [batch], resources: [jobs], verbs: [get, create, delete] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gantry-hooks
  namespace: {{ quote $namespace }}
{{ include "gantry.bindTo" (list $ "Role" "gantry-hooks" "gantry-worker") }}
{{- end }}
