/** What a rehearsal cannot know of an untidy cluster. docs/rehearsing.md lists the same causes. */
import type { Excuse } from '../testbed/forecast.js';
import type { PlantedApp } from './cluster.js';

export const excusesFor =
  (apps: PlantedApp[], isFull: boolean): Excuse =>
  ({ verdict }) => {
    if (apps.some(({ cannotStart }) => cannotStart)) return 'an image is gone, which shows only when a pod starts';
    if (verdict === 'Blocks' && apps.some(({ name }) => name.startsWith('ending-job'))) return 'a Job ended in time';
    return isFull ? 'in a full cluster, the scheduler chose other nodes than the rehearsal' : undefined;
  };
