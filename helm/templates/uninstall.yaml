# Runs while everything else is still there. It needs Kubernetes alone, so it also works when Temporal does not.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "gantry.metadata" (list . "gantry-uninstall" "uninstall") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- include "gantry.podLabels" (list . "uninstall") | nindent 8 }}
    spec:
      serviceAccountName: gantry-worker
      restartPolicy: Never
      {{- include "gantry.pod" (list . .Values.placement.controller "uninstall") | nindent 6 }}
      containers:
        - name: release
          image: {{ quote .Values.image }}
          command: [node, dist/client.js, prepare-uninstall]
          env:
            - { name: GANTRY_NAMESPACE, value: {{ include "gantry.namespace" . | quote }} }
          {{- include "gantry.resources" .Values.resources.apiserver | nindent 10 }}
          securityContext:
            {{- include "gantry.confined" 1000 | nindent 12 }}
