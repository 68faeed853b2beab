/** What kube-apiserver adds to storage: defaults, graceful deletion, evictions, webhooks and an audit log. It has no RBAC. */
import type { V1DeleteOptions, V1Eviction, V1Pod, V1PodCondition } from '@kubernetes/client-node';
import { sameJson } from '../../domain/lib/json.js';
import { iso, SECOND } from '../../domain/lib/time.js';
import { KubeError, type RequestOptions } from '../../kube/client.js';
import type { AuditEvent, AuditSource } from '../control-plane/audit-log.js';
import { MemoryApi, refusal, targetOf, type Item, type Target } from './api.js';
import { withDefaults } from './defaults.js';
import { expectEvictable } from './disruption.js';
import { CONTROLLER_MANAGER, hasEnded } from './objects.js';
import { expectAdmitted } from './webhooks.js';

const WITH_GENERATION = ['deployments', 'replicasets', 'statefulsets', 'daemonsets', 'jobs', 'poddisruptionbudgets'];

/** The API's own times have whole seconds. A Lease's, and those in a custom resource or a string, keep their fractions. */
const WHOLE_SECONDS = /("(?:time|startTime|startedAt|finishedAt|last\w+Time|\w+Timestamp)":"[\d-]+T[\d:]+)\.\d+Z"/g;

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
    if (plural.endsWith('accessreviews')) return { status: { allowed: true } };
    if (plural === 'selfsubjectreviews') return super.handle(method, path, request);
    if (request.contentType === 'application/apply-patch+yaml' && !this.find(target))
      return this.handle('POST', path.slice(0, path.lastIndexOf('/')), { ...request, contentType: undefined });
    if (subresource === 'eviction') return this.audit('create', path, request, () => this.evict(target, path, request));
    if (method !== 'GET') expectAdmitted(this, method, target, request.body);
    if (method === 'POST' && !name) return super.handle(method, path, this.withIdentity(request));
    if (method !== 'DELETE') return super.handle(method, path, request);
    const options = (request.body ?? {}) as V1DeleteOptions;
    const remove = (): unknown => this.delete(target, path, options);
    // The real log has only what Gantry's accounts ask. The lab and its kubelets always delete with no grace.
    const unlogged = options.gracePeriodSeconds === 0 || request.query?.fieldManager === CONTROLLER_MANAGER;
    return unlogged ? remove() : this.audit('delete', path, request, remove);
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
    const stored = withDefaults(plural, JSON.parse(text) as Item);
    if (WITH_GENERATION.includes(plural)) {
      const before = this.find({ plural, ...stored.metadata });
      stored.metadata.generation =
        Number(before?.metadata.generation ?? 0) + (sameJson(before?.spec, stored.spec) ? 0 : 1);
    }
    return super.write(plural, stored);
  }

  private withIdentity(request: RequestOptions): RequestOptions {
    const sent = request.body as Item;
    const serial = String(++this.created).padStart(5, '0');
    const name = sent.metadata.name ?? `${String(sent.metadata.generateName)}${serial}`;
    const metadata = { creationTimestamp: iso(this.now()), ...sent.metadata, name, uid: `uid-${serial}` };
    return { ...request, body: { ...sent, metadata } };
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
    expectAdmitted(this, 'POST', target, body);
    expectEvictable(this, this.existing(target, options));
    if (query?.dryRun) return {};
    const disruption = { type: 'DisruptionTarget', status: 'True', reason: 'EvictionByEvictionAPI' };
    return this.delete(target, path.replace(/\/eviction$/, ''), options, [disruption]);
  }

  /** A pod that runs on a node is only marked, and its kubelet removes it. */
  private delete(target: Target, path: string, options: V1DeleteOptions, conditions: V1PodCondition[] = []): unknown {
    const item = this.existing(target, options);
    const pod = item as V1Pod;
    const seconds = options.gracePeriodSeconds ?? pod.spec?.terminationGracePeriodSeconds ?? 0;
    if (target.plural !== 'pods' || hasEnded(pod)) return super.handle('DELETE', path);
    const grace = pod.spec?.nodeName ? seconds : 0;
    if (!item.metadata.deletionTimestamp && (grace > 0 || conditions.length > 0)) {
      const deletion = { deletionTimestamp: iso(this.now() + grace * SECOND), deletionGracePeriodSeconds: grace };
      const status = { ...pod.status, conditions: [...(pod.status?.conditions ?? []), ...conditions] };
      this.write('pods', { ...item, metadata: { ...item.metadata, ...deletion }, status });
    }
    return grace > 0 ? this.find(target) : super.handle('DELETE', path);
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
