apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "gantry.metadata" (list . "gantry-agent" "agent") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "gantry.selector" (list . "agent") | nindent 6 }}
  updateStrategy:
    rollingUpdate: { maxUnavailable: 10% }
  template:
    metadata:
      {{- include "gantry.podMetadata" (list . dict "agent") | nindent 6 }}
    spec:
      serviceAccountName: gantry-agent
      automountServiceAccountToken: false
      enableServiceLinks: true # To reach the apiserver while cluster DNS is down.
      {{- $class := .Values.placement.agent.priorityClassName | default "system-node-critical" }}
      priorityClassName: {{ eq $class "gantry" | ternary (include "gantry.priorityClass" .) $class }}
      {{- include "gantry.pullSecrets" . | nindent 6 }}
      {{- if .Values.agent.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      nodeSelector:
        kubernetes.io/os: linux
        bottlerocket.aws/updater-interface-version: 2.0.0
      tolerations: {{ .Values.placement.agent.tolerations | default (list (dict "operator" "Exists")) | toJson }}
      securityContext:
        supplementalGroups: [274] # The group that owns the host's API socket.
      containers:
        - name: agent
          image: {{ quote .Values.image }}
          # With --lite-mode Node compiles no machine code, so the agent still runs on a release that forbids writable
          # executable memory, as Bottlerocket 1.26.0 did, and can take the node off that release. It also saves memory.
          command: [node, --lite-mode, --max-semi-space-size=1, dist/agent/main.js]
          env:
            - { name: MY_NODE_NAME, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
            - { name: GANTRY_APISERVER_URL, value: "https://gantry-apiserver.{{ include "gantry.namespace" . }}.svc:{{ .Values.apiserver_service_port }}" }
            - { name: GANTRY_CA_FILE, value: /etc/gantry/ca/ca.crt }
            - { name: GANTRY_TOKEN_FILE, value: /etc/gantry/token/token }
            - { name: GANTRY_HOST_SOCKET, value: /run/api.sock }
            - { name: GANTRY_BOOT_ID_FILE, value: /proc/sys/kernel/random/boot_id }
            {{- include "gantry.extraEnv" . | nindent 12 }}
          {{- include "gantry.resources" .Values.resources.agent | nindent 10 }}
          securityContext:
            {{- include "gantry.confined" 1000 | nindent 12 }}
            seLinuxOptions: { user: system_u, role: system_r, type: {{ quote .Values.agent.seLinuxType }}, level: s0 }
          volumeMounts:
            - { name: host-api, mountPath: /run/api.sock }
            - { name: ca, mountPath: /etc/gantry/ca, readOnly: true }
            - { name: token, mountPath: /etc/gantry/token, readOnly: true }
      volumes:
        - { name: host-api, hostPath: { path: /run/api.sock, type: Socket } }
        {{- with .Values.tls.secretName }}
        - { name: ca, secret: { secretName: {{ quote . }}, items: [{ key: ca.crt, path: ca.crt }] } }
        {{- else }}
        # The apiserver creates it.
        - { name: ca, configMap: { name: gantry-ca, optional: true } }
        {{- end }}
        - name: token
          projected:
            sources:
              - serviceAccountToken: { audience: gantry-apiserver, expirationSeconds: 3600, path: token }
