/** Cases from public reports. Whoever writes them has not seen Gantry's rules, and nobody tunes on them. */
import type { NamedCase } from './vocabulary.js';

export const REPORTED: NamedCase[] = [];
