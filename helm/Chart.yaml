# Written by `make generate` from package.json.
apiVersion: v2
name: gantry
description: Updates the Bottlerocket nodes of a Kubernetes cluster in place, one durable Temporal workflow per node
type: application
version: 0.3.0
appVersion: 0.3.0
# Agent tokens name their node from 1.30 on.
kubeVersion: ">=1.30.0-0"
