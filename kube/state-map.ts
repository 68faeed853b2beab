/** The ConfigMap gantry-state: the fleet state, and beside it the instructions that no worker has taken in yet. */
import type { V1ConfigMap } from '@kubernetes/client-node';
import { withInstructions } from '../domain/fleet/instructions.js';
import { once } from '../domain/lib/memo.js';
import type { Stored } from '../domain/lib/store.js';
import { missingState, parseState, type FleetState } from '../domain/model/fleet-state.js';
import { instructionKeys } from '../domain/model/instructions.js';
import { stored } from './workload-views.js';

export const STATE_KEY = 'state.json';

export interface StateMap extends Stored {
  data: Record<string, string>;
  /** Their keys. */
  instructions: string[];
  /** With the instructions carried out, so each takes effect as soon as it is stored. */
  read(): FleetState;
}

export function stateView({ metadata, data = {} }: V1ConfigMap): StateMap {
  const text = data[STATE_KEY];
  const read = once(() => (text === undefined ? missingState() : withInstructions(parseState(text), data, Date.now())));
  return { ...stored(metadata), data, instructions: instructionKeys(data), read };
}
