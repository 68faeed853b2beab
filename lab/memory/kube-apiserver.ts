/** What kube-apiserver adds to storage: defaults, graceful deletion, evictions, and an audit log. It has no RBAC and no admission. */
import type { V1DeleteOptions, V1Eviction, V1Pod } from '@kubernetes/client-node';
import { iso, SECOND } from '../../domain/lib/time.js';
import { KubeError, type RequestOptions } from '../../kube/client.js';
import type { AuditEvent, AuditSource } from '../control-plane/audit-log.js';
import { MemoryApi, refusal, targetOf, type Item, type Target } from './api.js';
import { expectEvictable } from './disruption.js';
import { hasEnded } from './objects.js';

export const ADMIN = 'lab-admin';
const DEFAULT_GRACE_SECONDS = 30;

/** The API's own times have whole seconds. A Lease's, and those in a custom resource or a string, keep their fractions. */
const WHOLE_SECONDS = /("(?:time|startTime|startedAt|finishedAt|last\w+Time|\w+Timestamp)":"[\d-]+T[\d:]+)\.\d+Z"/g;

const DEFAULTS: Record<string, object> = {
  nodes: { spec: {} },
  pods: { status: { phase: 'Pending' } },
};

export class KubeApiserver extends MemoryApi implements AuditSource {
  private audited: AuditEvent[] = [];
  private created = 0;

  events(): AuditEvent[] {
    return this.audited;
  }

  reset(): void {
    this.audited = [];
  }

  override handle(method: string, path: string, request: RequestOptions = {}): unknown {
    const target = targetOf(path);
    const { plural, name, subresource } = target;
    if (plural === 'selfsubjectreviews') return { status: { userInfo: { username: ADMIN } } };
    if (plural.endsWith('accessreviews')) return { status: { allowed: true } };
    if (request.contentType === 'application/apply-patch+yaml' && !this.find(target))
      return this.handle('POST', path.slice(0, path.lastIndexOf('/')), { ...request, contentType: undefined });
    if (method === 'POST' && !name) return super.handle(method, path, this.withDefaults(plural, request));
    if (subresource === 'eviction') return this.audit('create', path, request, () => this.evict(target, path, request));
    if (method !== 'DELETE') return super.handle(method, path, request);
    const options = (request.body ?? {}) as V1DeleteOptions;
    const remove = (): unknown => this.delete(target, path, options);
    // The real log has only what Gantry's accounts ask. The lab and its kubelets always delete with no grace.
    return options.gracePeriodSeconds === 0 ? remove() : this.audit('delete', path, request, remove);
  }

  /** At once, if it exists. */
  remove(path: string): void {
    if (this.find(targetOf(path))) super.handle('DELETE', path);
  }

  /** As the scheduler does, which leaves no owner of `spec.nodeName`. */
  bind(pod: V1Pod, nodeName: string): void {
    const bound = { ...pod, spec: { ...pod.spec, nodeName }, status: { phase: 'Pending' } };
    this.write('pods', bound as unknown as Item);
  }

  protected override write(plural: string, object: Item): Item {
    if (['bottlerocketshadows', 'nodeupdates'].includes(plural)) return super.write(plural, object);
    const emptyMapsDropped = (key: string, value: unknown): unknown =>
      ['labels', 'annotations'].includes(key) && Object.keys(value ?? {}).length === 0 ? undefined : value;
    const text = JSON.stringify(object, emptyMapsDropped).replace(WHOLE_SECONDS, '$1Z"');
    return super.write(plural, JSON.parse(text) as Item);
  }

  private withDefaults(plural: string, request: RequestOptions): RequestOptions {
    const sent = request.body as Item;
    const serial = String(++this.created).padStart(5, '0');
    const name = sent.metadata.name ?? `${String(sent.metadata.generateName)}${serial}`;
    const metadata = { creationTimestamp: iso(this.now()), ...sent.metadata, name, uid: `uid-${serial}` };
    return { ...request, body: { ...DEFAULTS[plural], ...sent, metadata } };
  }

  private existing(target: Target, { preconditions = {} }: V1DeleteOptions): Item {
    const item = this.find(target);
    if (!item) throw refusal(404, `${target.plural} "${target.name}" not found`);
    for (const key of ['uid', 'resourceVersion'] as const)
      if (preconditions[key] && preconditions[key] !== item.metadata[key])
        throw refusal(409, `Precondition failed: ${key} of ${target.name}`);
    return item;
  }

  private evict(target: Target, path: string, { body, query }: RequestOptions): unknown {
    const options = (body as V1Eviction).deleteOptions ?? {};
    expectEvictable(this, this.existing(target, options));
    return query?.dryRun ? {} : this.delete(target, path.replace(/\/eviction$/, ''), options);
  }

  /** A pod that runs on a node is only marked, and its kubelet removes it. */
  private delete(target: Target, path: string, options: V1DeleteOptions): unknown {
    const item = this.existing(target, options);
    const pod = item as V1Pod;
    const seconds = options.gracePeriodSeconds ?? pod.spec?.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS;
    if (target.plural !== 'pods' || !pod.spec?.nodeName || hasEnded(pod) || seconds === 0)
      return super.handle('DELETE', path);
    if (item.metadata.deletionTimestamp) return item;
    const deletionTimestamp = iso(this.now() + seconds * SECOND);
    return this.write('pods', { ...item, metadata: { ...item.metadata, deletionTimestamp } });
  }

  private audit(verb: string, path: string, { query }: RequestOptions, act: () => unknown): unknown {
    const { plural: resource, ...objectRef } = targetOf(path);
    const note = (code: number): unknown =>
      this.audited.push({
        verb,
        requestURI: query?.dryRun ? `${path}?dryRun=${query.dryRun}` : path,
        requestReceivedTimestamp: iso(this.now()),
        user: { username: 'gantry' },
        objectRef: { resource, ...objectRef },
        responseStatus: { code },
      });
    try {
      const reply = act();
      note(verb === 'create' ? 201 : 200);
      return reply;
    } catch (error) {
      if (error instanceof KubeError) note(error.code);
      throw error;
    }
  }
}
