apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "gantry.priorityClass" . }}
value: 1000000
preemptionPolicy: Never
description: Gantry's worker, apiserver and Temporal.
---
# A rollback runs nothing of this chart. But the first thing that Helm applies is the older chart's PriorityClass, and
# it stops when it cannot create an object. So refusing that one name refuses the whole rollback.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gantry-no-downgrade
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [scheduling.k8s.io]
        apiVersions: [v1]
        resources: [priorityclasses]
        resourceNames: [gantry]
        operations: [CREATE]
  validations:
    - expression: "false"
      message: >-
        Gantry refuses to go back to a chart older than 0.3.0, which could fail halfway or erase halts and pauses.
        No object was changed. Next: repeat your last helm upgrade with all of its values, so that Helm's record is true again.
        "Rolling back" in docs/installing.md has the command, and says how to downgrade all the same
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gantry-no-downgrade
spec:
  policyName: gantry-no-downgrade
  validationActions: [Deny]
