/** Stands in for `undici`. */
export * from 'undici';
export { fetch } from './network.js';
