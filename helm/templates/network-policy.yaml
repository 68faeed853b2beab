{{- if and .Values.temporal.enabled .Values.networkPolicy.enabled }}
# A second guard besides mutual TLS. People reach Temporal through port-forward or exec, which RBAC governs.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "gantry.metadata" (list . "gantry-temporal" "temporal") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "gantry.selector" (list . "temporal") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 7236 }]
      from:
        {{- range list "worker" "ui" }}
        - podSelector: { matchLabels: {{ include "gantry.selector" (list .) | fromYaml | toJson }} }
        {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "gantry.metadata" (list . "gantry-ui" "ui") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "gantry.selector" (list . "ui") | nindent 6 }}
  policyTypes: [Ingress]
{{- end }}
