/** Finds the apps that a defect or a trouble hits. */
import type { Dice } from './dice.js';
import type { App } from './model.js';
import type { Defect } from './vocabulary.js';

export function pickVictims(dice: Dice, all: App[], { apps, replicas }: Pick<Defect, 'apps' | 'replicas'>): App[] {
  const ofKind = (kind: App['kind']): App[] => all.filter((app) => app.kind === kind);
  const oneOf = (candidates: App[]): App[] => [dice.pick(candidates)].filter((app) => app !== undefined);
  const closest = (candidates: App[]): App[] => {
    const distance = (app: App): number => Math.abs(Math.min(4, app.replicas) - (replicas === 'many' ? 4 : replicas));
    const least = Math.min(...candidates.map(distance));
    return oneOf(candidates.filter((app) => distance(app) === least));
  };
  const ordinary = ofKind('Deployment').filter(({ critical }) => !critical);
  switch (apps) {
    case 'all':
      return all;
    case 'some':
      return [...new Set([...oneOf(ordinary), ...all.filter(({ critical }) => !critical && dice.odds(0.3))])];
    case 'one':
      return closest(ordinary);
    case 'stateful':
      return closest(ofKind('StatefulSet'));
    case 'daemon':
      return oneOf(ofKind('DaemonSet'));
    case 'jobs':
      return ofKind('CronJob');
    case 'server':
      return closest(all.filter((app) => !app.critical && all.some(({ servers }) => servers.includes(app))));
    case 'dns':
      return all.filter(({ name }) => name === 'dns');
  }
}

export function describeVictims(victims: App[], all: App[]): string {
  const describe = ({ name, replicas, pdb, volumes }: App): string =>
    `${name}${replicas ? ` x${replicas}` : ''}${pdb ? ' PDB' : ''}${volumes ? ` tied to ${volumes.tiedTo}` : ''}`;
  return victims.length === all.length ? 'every app' : victims.map(describe).join(', ');
}
