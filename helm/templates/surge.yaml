{{- $surges := false }}
{{- range include "gantry.policies" . | fromJsonArray }}
{{- if ne (toString .surge | trim | lower) "false" }}{{ $surges = true }}{{ end }}
{{- end }}
{{- if $surges }}
# drain.surge takes one label off a pod, and notes its value. RBAC can only allow any patch, so a policy refuses all others.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gantry-surge
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods] }
  matchConditions:
    - name: worker
      expression: request.userInfo.username == 'system:serviceaccount:{{ include "gantry.namespace" . }}:gantry-worker'
  variables:
    - { name: label, expression: "'pod-template-hash'" }
    - { name: note, expression: "'gantry.bottlerocket.aws/pod-template-hash'" }
    {{- range $name, $object := dict "old" "oldObject" "new" "object" }}
    - { name: {{ $name }}Labels, expression: "{{ $object }}.metadata.?labels.orValue({})" }
    - { name: {{ $name }}Notes, expression: "{{ $object }}.metadata.?annotations.orValue({})" }
    {{- end }}
  validations:
    - message: Gantry may change only the label pod-template-hash of a pod, and its own note of it
      expression: >-
        object.spec == oldObject.spec &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([]) &&
        object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]) &&
        object.metadata.?generateName.orValue('') == oldObject.metadata.?generateName.orValue('') &&
        [variables.oldLabels, variables.newLabels].all(labels, labels.all(key,
          key == variables.label || variables.oldLabels[?key] == variables.newLabels[?key])) &&
        [variables.oldNotes, variables.newNotes].all(notes, notes.all(key,
          key == variables.note || variables.oldNotes[?key] == variables.newNotes[?key]))
    - message: Gantry may only move the value of pod-template-hash between the label and its note
      expression: >-
        variables.oldLabels[?variables.label] == variables.newNotes[?variables.note] &&
        variables.newLabels[?variables.label] == variables.oldNotes[?variables.note]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gantry-surge
spec:
  policyName: gantry-surge
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gantry-surge
rules:
  - { apiGroups: [""], resources: [pods], verbs: [patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gantry-surge
{{ include "gantry.bindTo" (list $ "ClusterRole" "gantry-surge" "gantry-worker") }}
{{- end }}
