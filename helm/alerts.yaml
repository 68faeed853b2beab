# Every rule keeps the label namespace, by which the Prometheus operator routes alerts.
groups:
  - name: gantry
    rules:
      - alert: GantryNodeNeedsAttention
        expr: max by (namespace, node, reason) (gantry_node_needs_attention{reason!~"NodeLost|Cordoned|Aborted|ConfigRefused|Stalled"}) > 0 unless on (namespace, node) gantry_node_awaits_try
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} is not being updated: {{ $labels.reason }}"
          description: "Run: gantry explain {{ $labels.node }}"
          runbook_url: "DOCS_URL/troubleshooting.md#{{ $labels.reason | toLower }}"
      - alert: GantryNodeLost
        expr: max by (namespace, node) (gantry_node_needs_attention{reason="NodeLost"}) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.node }} did not come back from its update"
          description: "Run: gantry explain {{ $labels.node }}"
          runbook_url: "DOCS_URL/troubleshooting.md#nodelost"
      - alert: GantryNodeCordonedTooLong
        expr: max by (namespace, node) (gantry_node_cordoned_seconds) > max by (namespace, node) (gantry_node_cordon_limit_seconds) + 300
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.node }} has been cordoned by Gantry for longer than its timeouts allow"
          description: "Run: gantry explain {{ $labels.node }}"
          runbook_url: "DOCS_URL/troubleshooting.md#a-node-stays-cordoned"
      - alert: GantryNodesOverdue
        expr: max by (namespace, pool) (gantry_nodes_overdue) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} node(s) of the pool {{ $labels.pool }} have been behind for longer than updates.deadline"
          description: "Run: gantry status --pool {{ $labels.pool }}"
          runbook_url: "DOCS_URL/troubleshooting.md#a-node-is-overdue"
      - alert: GantryRebootsStopped
        expr: max by (namespace) (gantry_reboot_requests_stopped) > 0
        labels: { severity: warning }
        annotations:
          summary: "A node did not come back well from a requested reboot, so the others wait"
          description: "Run: gantry status"
          runbook_url: "DOCS_URL/troubleshooting.md#rebootstopped"
      - alert: GantryHistoryStuck
        expr: max by (namespace) (gantry_history_stuck) > 0
        labels: { severity: warning }
        annotations:
          summary: "Gantry cannot write its history, and will drop entries if that lasts"
          description: "Run: gantry status"
          runbook_url: "DOCS_URL/troubleshooting.md#the-history-is-not-written"
      - alert: GantryReleaseHalted
        expr: max by (namespace, variant, version) (gantry_release_halted) > 0
        labels: { severity: critical }
        annotations:
          summary: "The rollout of {{ $labels.version }} has halted"
          description: "Run: gantry status"
          runbook_url: "DOCS_URL/troubleshooting.md#halted"
      - alert: GantryGateUnreachable
        expr: max by (namespace) (gantry_nodes_by_reason{reason="GateUnreachable"}) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The rollout waits, because its Prometheus gate does not answer"
          description: "Run: gantry status"
          runbook_url: "DOCS_URL/troubleshooting.md#gateunreachable"
      - alert: GantryDown
        # A metric that is absent has no namespace to pass on.
        expr: max by (namespace) (gantry_temporal_up * gantry_kubernetes_up) == 0 or label_replace(absent(gantry_temporal_up), "namespace", "GANTRY_NAMESPACE", "", "")
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "No Gantry worker reaches both Temporal and Kubernetes, so no node is updated"
          description: "Run: gantry doctor"
          runbook_url: "DOCS_URL/troubleshooting.md#temporal-is-down"
      - alert: GantryStalled
        # The update of Temporal's own node stops the planner for a few minutes.
        expr: max by (namespace, cause) (gantry_stalled{cause!="ConfigRefused"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Gantry itself is stuck: {{ $labels.cause }}"
          description: "Run: gantry doctor"
          runbook_url: "DOCS_URL/troubleshooting.md#stalled"
      - alert: GantryConfigRefused
        expr: max by (namespace) (gantry_config_refused) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Gantry refuses its config, so no node is updated"
          description: "Run: gantry doctor"
          runbook_url: "DOCS_URL/troubleshooting.md#configrefused"
