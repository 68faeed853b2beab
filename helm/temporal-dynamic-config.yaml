# Hands an activity straight to the worker that scheduled it, which saves a round trip on every step.
system.enableActivityEagerExecution:
  - value: true
