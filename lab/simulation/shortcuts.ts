/** Where the simulation departs from the real processes, so that a clock in steps of 30 s can drive them. */
import type { RawShadow } from '../../kube/views.js';
import { ORDERS_PATH, type Orders } from '../../domain/protocol/index.js';
import { DEFAULT_NAMESPACE, shadowName } from '../../domain/model/names.js';
import { Workflows } from '../../runtime/workflows.js';
import { Election } from '../../worker/election.js';
import type { MemoryApi } from '../memory/api.js';
import type { Listener } from '../memory/network.js';

function override(target: object, key: string, descriptor: PropertyDescriptor): () => void {
  const original = Object.getOwnPropertyDescriptor(target, key);
  if (!original) throw new Error(`the simulation overrides ${key}, which no longer exists`);
  Object.defineProperty(target, key, descriptor);
  return () => void Object.defineProperty(target, key, original);
}

/** The planner's Lease and Temporal's last answer would both run out within a step. Returns what undoes this. */
export function skipHeartbeats(): () => void {
  const restores = [
    override(Election.prototype, 'won', { get: () => true }),
    override(Election.prototype, 'compete', { value: () => Promise.resolve() }),
    override(Workflows.prototype, 'answeredAt', { get: () => performance.now() }),
  ];
  return () => restores.forEach((restore) => restore());
}

/** Once an agent's long poll has brought nothing, its next one waits here until the shadow's spec changes. */
export function holdIdlePolls(api: MemoryApi, apiserver: Listener): Listener {
  const specOf = (name: string): string =>
    JSON.stringify(api.find<RawShadow>({ plural: 'bottlerocketshadows', namespace: DEFAULT_NAMESPACE, name })?.spec);
  const idleAt = new Map<string, string>();
  const wakers = new Map<string, () => void>();
  api.on('change', ({ plural, object: { metadata } }) => {
    if (plural === 'bottlerocketshadows' && idleAt.get(metadata.name) !== specOf(metadata.name))
      wakers.get(metadata.name)?.();
  });
  return async (request) => {
    if (!request.path.startsWith(ORDERS_PATH)) return apiserver(request);
    const shadow = shadowName(String(/([^ ]+)\//.exec(request.authorization ?? '')?.[1]));
    const seen = new URLSearchParams(request.path.split('?')[1]).get('seen');
    if (seen && idleAt.get(shadow) === specOf(shadow)) await new Promise<void>((wake) => wakers.set(shadow, wake));
    idleAt.delete(shadow);
    const spec = specOf(shadow);
    const reply = await apiserver(request);
    if (reply.status === 200 && (JSON.parse(String(reply.body)) as Orders).revision === seen) idleAt.set(shadow, spec);
    return reply;
  };
}
