/** Stands in for `kube/client.ts`. */
export * from '../../kube/client.js';
export { CommandClient as KubeClient } from './command-process.js';
