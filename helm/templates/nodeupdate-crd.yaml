apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeupdates.gantry.bottlerocket.aws
  labels:
    app.kubernetes.io/name: gantry
spec:
  group: gantry.bottlerocket.aws
  scope: Namespaced
  names: { kind: NodeUpdate, plural: nodeupdates, singular: nodeupdate }
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: Node, type: string, jsonPath: .spec.node.name }
        - { name: Pool, type: string, jsonPath: .spec.pool }
        - { name: Goal, type: string, jsonPath: .spec.goal.kind }
        - { name: From, type: string, jsonPath: .spec.goal.from }
        - { name: To, type: string, jsonPath: .spec.goal.to }
        - { name: Stage, type: string, jsonPath: .status.stage.is }
        - { name: Deadline, type: string, jsonPath: .status.deadline }
        - { name: Outcome, type: string, jsonPath: .status.outcome.result }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          type: object
          description: One attempt to update or reboot one node. Gantry writes it; do not edit or delete it.
          properties:
            spec: &record
              type: object
              x-kubernetes-preserve-unknown-fields: true
              # Always written whole. Tracking who owns each inner field would slow every write.
              x-kubernetes-map-type: atomic
            status: *record
