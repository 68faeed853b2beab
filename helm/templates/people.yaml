{{- $namespace := include "gantry.namespace" . }}
# The chart binds none of these. "Who may do what" in docs/operating.md shows how.
{{- range list "view" "operate" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gantry-{{ . }}
rules:
  - { apiGroups: [""], resources: [nodes, pods], verbs: [get, list, watch] }
  - { apiGroups: [""], resources: [services, persistentvolumes, namespaces], verbs: [list] }
  - { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch] }
  - { apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get, list] }
  - { apiGroups: [batch], resources: [jobs], verbs: [list] }
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations, validatingadmissionpolicies]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [gantry-authors]
    verbs: [get]
  {{- if eq . "operate" }}
  # To give a node back without a worker.
  - { apiGroups: [""], resources: [nodes], verbs: [patch] }
  - { apiGroups: [""], resources: [events], verbs: [create] }
  # For gantry doctor --bundle. The Events of Nodes are in another namespace.
  - { apiGroups: [""], resources: [events], verbs: [list] }
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "gantry.metadata" (list $ (print "gantry-" .) "people") | nindent 2 }}
rules:
  - { apiGroups: [brupop.bottlerocket.aws], resources: [bottlerocketshadows], verbs: [get, list, watch] }
  - { apiGroups: [gantry.bottlerocket.aws], resources: [nodeupdates], verbs: [get, list, watch] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [gantry-state], verbs: [get, list, watch] }
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [gantry-config, gantry-ca, gantry-history{{ range until 128 }}, gantry-history-{{ . }}{{ end }}]
    verbs: [get]
  - { apiGroups: [""], resources: [persistentvolumeclaims], resourceNames: [gantry-temporal], verbs: [get] }
  - { apiGroups: [""], resources: [events], verbs: [list] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [gantry-planner], verbs: [get] }
  {{- if eq . "operate" }}
  - { apiGroups: [gantry.bottlerocket.aws], resources: [fleetstate], verbs: [operate] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [gantry-state], verbs: [patch] }
  - { apiGroups: [brupop.bottlerocket.aws], resources: [bottlerocketshadows, bottlerocketshadows/status], verbs: [patch] }
  - { apiGroups: [gantry.bottlerocket.aws], resources: [nodeupdates], verbs: [patch] }
  # For gantry doctor --bundle.
  - { apiGroups: [""], resources: [pods/log], verbs: [get] }
  # To reach Temporal and its web UI.
  - { apiGroups: [""], resources: [pods/portforward], verbs: [get, create] }
  {{- end }}
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "gantry.metadata" (list . "gantry-approve" "people") | nindent 2 }}
rules:
  - { apiGroups: [gantry.bottlerocket.aws], resources: [fleetstate], verbs: [approve] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [gantry-config], verbs: [get] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [gantry-state], verbs: [get, list, watch, patch] }
---
# RBAC can only allow any patch of gantry-state. This policy narrows that by the verbs on "fleetstate", which is no real resource.
# A command is a key of its own, named after the verb that it needs, and its first line is its author.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gantry-authors
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: { kubernetes.io/metadata.name: {{ quote $namespace }} }
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps], resourceNames: [gantry-state] }
  variables:
    - { name: before, expression: "oldObject == null ? {} : oldObject.?data.orValue({})" }
    - { name: after, expression: "object.?data.orValue({})" }
    - name: commands
      expression: >-
        variables.after.filter(key, (key.startsWith('operate.') || key.startsWith('approve.')) &&
          !(key in variables.before && variables.before[key] == variables.after[key]))
    {{- range list "operate" "approve" "update" }}
    - name: may{{ title . }}
      expression: authorizer.group('gantry.bottlerocket.aws').resource('fleetstate').namespace({{ squote $namespace }}).check('{{ . }}').allowed()
    {{- end }}
  validations:
    - message: A command has to name the user who gives it
      reason: Forbidden
      expression: variables.commands.all(key, variables.after[key].startsWith(request.userInfo.username + '\n'))
    {{- range list "operate" "approve" }}
    - message: This command needs the Role gantry-{{ . }}, or the verb {{ . }} on fleetstate in the API group gantry.bottlerocket.aws
      reason: Forbidden
      expression: "!variables.commands.exists(key, key.startsWith('{{ . }}.')) || variables.may{{ title . }}"
    {{- end }}
    - message: Only a gantry command may change gantry-state. To edit it, you need the verb update on fleetstate in the API group gantry.bottlerocket.aws
      reason: Forbidden
      expression: >-
        variables.mayUpdate || (oldObject != null &&
          variables.before.all(key, key in variables.after && variables.after[key] == variables.before[key]) &&
          size(variables.after) == size(variables.before) + size(variables.commands) &&
          object.?binaryData.orValue({}) == oldObject.?binaryData.orValue({}) &&
          object.?immutable.orValue(false) == oldObject.?immutable.orValue(false) &&
          object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([]) &&
          object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gantry-authors
spec:
  policyName: gantry-authors
  validationActions: [Deny]
