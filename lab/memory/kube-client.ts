import { KubeClient } from '../../kube/client.js';
import { CommandClient } from './command-process.js';
/** Stands in for `kube/client.ts`. */
export * from '../../kube/client.js';
export { CommandClient as KubeClient } from './command-process.js';
