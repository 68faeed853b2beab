apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bottlerocketshadows.brupop.bottlerocket.aws
  labels:
    app.kubernetes.io/name: gantry
spec:
  group: brupop.bottlerocket.aws
  scope: Namespaced
  names:
    kind: BottlerocketShadow
    plural: bottlerocketshadows
    singular: bottlerocketshadow
    shortNames: [brs]
  versions:
    - name: v2
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: State, type: string, jsonPath: .status.current_state }
        - { name: Version, type: string, jsonPath: .status.current_version }
        - { name: Target State, type: string, jsonPath: .spec.state }
        - { name: Target Version, type: string, jsonPath: .spec.version }
        - { name: Crash Count, type: string, jsonPath: .status.crash_count }
        - { name: Phase, type: string, jsonPath: .status.phase }
        - { name: Reason, type: string, jsonPath: .status.reason }
        - { name: Pool, type: string, jsonPath: .status.pool }
      schema:
        openAPIV3Schema:
          type: object
          description: One node's command, host facts and status. Gantry writes it; do not edit it.
          properties:
            spec:
              type: object
              default: {}
              properties:
                state: { type: string, description: "The step asked for, in Brupop's terms." }
                version: { type: string, description: The version that the node is due for. }
                state_transition_timestamp: { type: string }
                command: &record
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  # Always written whole. Tracking who owns each inner field would slow every write.
                  x-kubernetes-map-type: atomic
                settings: *record
            status:
              type: object
              default: {}
              properties:
                current_state: { type: string, description: "The last step finished, in Brupop's terms." }
                current_version: { type: string }
                target_version: { type: string }
                crash_count: { type: integer, description: Setbacks on the way to the target version. }
                state_transition_failure_timestamp: { type: string }
                pool: { type: string }
                phase: { type: string }
                reason: { type: string, description: Why the node is not moving. }
                message: { type: string, description: "What is in the way, and what to do next." }
                since: { type: string, description: When the phase or the reason last changed. }
                timeline: { type: array, items: *record }
                conditions: { type: array, items: *record }
                host: *record
                result: *record
                reportedAt: { type: string }
                tally: *record
                rebootTally: *record
                lastAttempt: *record
                lastUpdate: *record
                retriedAt: { type: string }
                mayStage: { type: string }
                mayStageSince: { type: string }
                budgetWaitSince: { type: string }
                noRoomSince: { type: string }
                drainRefusal: { type: string }
                refusedBy: *record
                blockedSince: { type: string }
