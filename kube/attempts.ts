/** The NodeUpdate objects. */
import type { V1ObjectMeta } from '@kubernetes/client-node';
import { outcomeName } from '../domain/attempt/outcomes.js';
import { newAttempt } from '../domain/attempt/transitions.js';
import { valueAt } from '../domain/lib/json.js';
import type { Stored } from '../domain/lib/store.js';
import { iso } from '../domain/lib/time.js';
import { attemptSpecSchema, attemptStatusSchema, type Attempt } from '../domain/model/attempt.js';
import type { Cluster } from '../domain/model/snapshot.js';
import type { KubeClient } from './client.js';
import type { Informer } from './informer.js';
import { ATTEMPT_API, paths } from './paths.js';
import { stored } from './workload-views.js';

export interface RawAttempt {
  metadata: V1ObjectMeta;
  spec?: unknown;
  status?: unknown;
}

/** One that cannot be read passes for finished, so that no step is taken on it. If it was open, it still holds its node. */
export function attemptView({ metadata, spec, status }: RawAttempt): Attempt & Stored {
  const identity = { ...stored(metadata), id: metadata.name ?? '' };
  const [wanted, reached] = [attemptSpecSchema.safeParse(spec).data, attemptStatusSchema.safeParse(status).data];
  if (wanted && reached) return { ...wanted, ...reached, ...identity };
  if (wanted && valueAt(status, ['stage', 'is']) !== 'Finished')
    return {
      ...newAttempt({ ...identity, ...wanted, seen: 0 }),
      ...identity,
      stage: { is: 'Finished' },
      unreadable: true,
    };
  const grantedAt = iso(new Date(metadata.creationTimestamp ?? 0).getTime());
  const blank = { node: { name: '', uid: '' }, pool: '', variant: '', grantedAt, seen: 0 };
  const goal = { kind: 'update', from: '', to: '' } as const;
  return { ...newAttempt({ ...identity, ...blank, goal }), ...identity, stage: { is: 'Finished' } };
}

/** `outcome.result` is for kubectl's column, and is never read back. */
function statusOf(attempt: Attempt): object {
  const { outcome, goal } = attempt;
  return {
    ...attemptStatusSchema.parse(attempt),
    outcome: outcome && { ...outcome, result: outcomeName(outcome, goal) },
  };
}

export class Attempts {
  constructor(
    private readonly client: KubeClient,
    private readonly namespace: string,
    private readonly cache: {
      cluster: Pick<Cluster, 'attempts'>;
      informers: { attempts: Informer<RawAttempt, Attempt & Stored> };
    },
  ) {}

  async read(id: string): Promise<Attempt | undefined> {
    const cached = this.cache.cluster.attempts.get(id);
    const raw = await this.client.find<RawAttempt>(paths.attempts(this.namespace, id));
    if (cached && !raw) this.cache.informers.attempts.acceptDeletion(cached);
    return raw && this.saw(raw);
  }

  async create(attempt: Attempt): Promise<Attempt> {
    const content = {
      metadata: { name: attempt.id },
      spec: attemptSpecSchema.parse(attempt),
      status: statusOf(attempt),
    };
    const body = { apiVersion: ATTEMPT_API, kind: 'NodeUpdate', ...content };
    return this.saw(await this.client.create(paths.attempts(this.namespace), body));
  }

  /** Fails with 409 if the object is no longer at the attempt's `resourceVersion`. */
  async write(attempt: Attempt): Promise<Attempt> {
    const operations = [
      { op: 'replace', path: '/metadata/resourceVersion', value: attempt.resourceVersion },
      { op: 'add', path: '/status', value: statusOf(attempt) },
    ];
    return this.saw(await this.client.patch(paths.attempts(this.namespace, attempt.id), operations));
  }

  async delete({ id, resourceVersion }: Attempt): Promise<void> {
    await this.client.request('DELETE', paths.attempts(this.namespace, id), {
      body: { preconditions: { resourceVersion } },
    });
  }

  /** An open attempt goes into the cache ahead of the watch, even if that has yet to tell of its creation. */
  private saw(raw: RawAttempt): Attempt {
    const attempt = attemptView(raw);
    this.cache.informers.attempts.accept(attempt, attempt.stage.is === 'Granted' && !attempt.outcome);
    return attempt;
  }
}
