/** What a rehearsal cannot know of an untidy cluster. Also what no rollout can confirm. */
import type { Excuse } from '../testbed/forecast.js';
import type { PlantedApp } from './cluster.js';

export const excusesFor =
  (apps: PlantedApp[], isFull: boolean, reasonOf: (node: string) => string | undefined): Excuse =>
  ({ verdict, nodes }) => {
    if (apps.some(({ cannotStart }) => cannotStart)) return 'an image is gone, which shows only when a pod starts';
    if (verdict === 'Blocks' && apps.some(({ name }) => name.startsWith('ending-job'))) return 'a Job ended in time';
    if (verdict === 'Blocks' && nodes.every((node) => reasonOf(node) === 'DoNotDisturb'))
      return 'a protected pod kept its node from being tried';
    return isFull ? 'in a full cluster, the scheduler chose other nodes than the rehearsal' : undefined;
  };
