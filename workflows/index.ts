import { steerFleet } from './fleet.js';
import { updateNode } from './node-update.js';
export { steerFleet } from './fleet.js';
export { updateNode } from './node-update.js';
