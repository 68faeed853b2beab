/**
 * The modules through which Gantry reaches the clock and the network, each with the file here that stands in for it.
 * Load them in this order: a stand-in gets the stand-ins above it, and the real module that it extends.
 */
export const STAND_INS = [
  ['node:timers/promises', './timers.js'],
  ['@temporalio/workflow', './temporal-workflow.js'],
  ['@temporalio/activity', './temporal-activity.js'],
  ['@temporalio/client', './temporal-client.js'],
  ['../../agent/http.js', './network.js'],
  ['undici', './undici.js'],
  ['../../kube/client.js', './kube-client.js'],
] as const;
