export { steerFleet } from './fleet.js';
export { updateNode } from './node-update.js';
