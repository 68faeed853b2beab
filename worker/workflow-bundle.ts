import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { TASK_QUEUE_PREFIX } from '../domain/model/names.js';

export const BUNDLE_FILE = new URL('../workflow-bundle.js', import.meta.url);

/** Named after the workflows' code, so that a worker never gets a task of a workflow that other code began. */
export const taskQueueOf = (bundle: URL | string): string =>
  `${TASK_QUEUE_PREFIX}-${hash('sha256', readFileSync(bundle)).slice(0, 12)}`;
