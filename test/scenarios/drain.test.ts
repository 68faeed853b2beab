import { expect, test } from '@jest/globals';
import { guardEvictions, serveWebhook } from '../../lab/testbed/admission-webhook.js';
import { expendablePod, budget, cordonBan, deployment, only, workload, barePod } from '../../lab/machines/workloads.js';
import { ALL_AT_ONCE, barrier, useLab } from '../support.js';

const scene = useLab({ faultyApi: true });

const patchPod = (name, patch) => scene.lab.plane.admin.patch(`/api/v1/namespaces/shop/pods/${name}`, patch);
const behave = (pod, behaviour) => patchPod(pod.name, { metadata: { annotations: { 'lab/behaviour': behaviour } } });
const OVERRIDE = { crashLoopOverride: { enabled: true } };

test('with no trial, a node whose PDB allows nothing stays in service, lets the others pass, and goes when the PDB opens', async () => {
  const { lab } = scene;
  const [blocked, doubled, free] = await scene.fleet(3, { drain: { trialTimeout: '0s' } });
  await lab.deploy(deployment('ledger', 1, { near: blocked.name }), budget('ledger', { maxUnavailable: 0 }));
  const second = budget('twice', { minAvailable: 0 }, 'twice-again');
  await lab.deploy(deployment('twice', 1, { near: doubled.name }), budget('twice'));
  await lab.deploy(second);
  scene.release();
  await scene.updated(free);

  const { message, since } = await scene.reports(blocked, 'DrainBlocked', 'Blocked');
  expect(message).toBe(
    [
      'The node cannot be drained, so it stays in service.',
      `shop/${lab.podsOf('ledger')[0].name}: PodDisruptionBudget shop/ledger allows no eviction (1 healthy, 1 required).`,
      'Next: kubectl -n shop describe pdb ledger',
    ].join('\n'),
  );
  expect([Date.parse(since) <= Date.now(), scene.tally(blocked).setbacks, scene.cordonsOf(blocked)]).toEqual([
    true,
    0,
    [],
  ]);
  expect((await scene.reports(doubled, 'DrainBlocked')).message).toContain(
    'more than one PodDisruptionBudget (shop/twice, shop/twice-again)',
  );
  expect(await scene.until('its workflow', () => scene.workflow('query', blocked, '--name', 'status'))).toContain(
    'DrainBlocked',
  );

  await lab.apply(budget('ledger', { maxUnavailable: 1 }));
  await lab.remove(second);
  await scene.updated([blocked, doubled]);
});

test('a PDB that shuts in mid-drain is retried with backoff, holds up no other pod, and is tried at once when it opens', async () => {
  const { lab } = scene;
  const [machine, spare] = await scene.fleet([{}, { labelled: false }], { drain: { keepAvailable: false } });
  // Gantry does not model other pods' anti-affinity, so it cannot foresee that no replacement will start.
  const apart = [{ labelSelector: { matchLabels: { app: 'web' } }, topologyKey: 'kubernetes.io/hostname' }];
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: apart } };
  await lab.deploy(expendablePod('hermit', spare.name, { spec: { affinity } }));
  await lab.deploy(deployment('web', 2), budget('web'), deployment('free', 1, { near: machine.name }));
  scene.release();
  const refused = () => scene.evictions('web').filter(({ code }) => code === 429);
  await scene.until('three refusals', () => refused().length >= 3);
  const [first, second, third] = refused().map(({ at }) => at);
  expect(second - first).toBeGreaterThanOrEqual(1000);
  expect(third - second).toBeGreaterThanOrEqual(2000);
  expect(lab.podsOf('free')[0].spec.nodeName).toBe(spare.name);

  expect((await scene.reports(machine, 'DrainBlocked', 'Draining')).message).toMatch(
    /shop\/web allows no eviction \(1 healthy, 1 required\), because shop\/web-\S+ is Pending: no node has room for it \(0\/2 nodes.*\)\.\nNext: add capacity/,
  );
  await scene.until('the pending activity to name it', async () =>
    /LastHeartbeatDetails.*allows no eviction/.test(await scene.workflow('describe', machine)),
  );
  await scene.until('a pause of 4 s', () => refused().at(-1).at - refused().at(-2).at >= 4000);
  await lab.apply(budget('web', { maxUnavailable: 2 }));
  await scene.updated(machine);
  // The backoff alone would have waited 8 s or more.
  expect(scene.evictions('web').findLast(({ code }) => code === 201).at - refused().at(-1).at).toBeLessThan(8000);
});

test('a drain that passes its timeout gives the node back, frees the slot, and waits for a backoff or a retry', async () => {
  const { lab } = scene;
  const [stuck, other] = await scene.fleet([{ version: '1.8.0' }, {}], {
    drain: { timeout: '4s' },
    updates: { deny: ['1.9.0'] },
  });
  await lab.deploy(
    expendablePod('limpet', stuck.name, { behaviour: 'neverStops', spec: { terminationGracePeriodSeconds: 2 } }),
  );
  await scene.releaseToAll([stuck, other]);
  const { message } = await scene.reports(stuck, 'DrainBlocked', 'Blocked');
  expect(message).toMatch(
    /did not finish, so the node is back in service\.\nshop\/limpet: still terminating[^]*The next try is at .* gantry retry/,
  );
  await scene.updated(other);
  expect([scene.cordoned(stuck), stuck.reboots, stuck.host.activated, scene.cordonsOf(stuck).length]).toEqual([
    false,
    0,
    [],
    1,
  ]);

  await behave({ name: 'limpet' }, 'healthy');
  await scene.retry(stuck);
  await scene.updated(stuck);
});

test('crashlooping pods are deleted only once the override is on, each with an Event', async () => {
  const { lab } = scene;
  const [machine] = await scene.fleet([{}, { labelled: false }]);
  await lab.deploy(deployment('cart', 5, { behaviour: 'crashloop', spec: only(machine.name) }), budget('cart'));
  const pods = lab.podsOf('cart');
  scene.release();
  const { message } = await scene.reports(machine, 'DrainBlocked');
  expect(message).toMatch(
    /and 2 more: .*\(0 healthy, 4 required\)[^]*unhealthyPodEvictionPolicy: AlwaysAllow.*drain\.crashLoopOverride\.enabled/,
  );
  const uids = (some) => new Set(some.map(({ uid }) => uid));
  expect([uids(lab.podsOf('cart')), scene.cordonsOf(machine)]).toEqual([uids(pods), []]);

  await lab.gantry.configure({ drain: OVERRIDE });
  await scene.updated(machine);
  for (const pod of pods) {
    // While its replicas are Ready between crashes, the PDB may let a pod go in the ordinary way.
    const evicted = scene.evictions(pod.name).some(({ code }) => code === 201);
    expect((await lab.events(pod)).map(({ reason }) => reason)).toEqual(evicted ? [] : ['CrashLoopOverride']);
  }
  expect(scene.evictions('cart').filter(({ code }) => code === 201).length).toBeLessThan(pods.length);
});

test('the override touches neither a Ready replica nor one that is merely not Ready', async () => {
  const { lab } = scene;
  const [mixed, unready] = await scene.fleet([{}, {}, { labelled: false }], {
    rollout: ALL_AT_ONCE,
    drain: { ...OVERRIDE, timeout: '4s' },
  });
  await lab.deploy(
    deployment('pair', 2, { spec: only(mixed.name) }),
    budget('pair'),
    deployment('shy', 2, { behaviour: 'unready', spec: only(unready.name) }),
    budget('shy'),
  );
  await behave(lab.podsOf('pair')[0], 'unready');
  await scene.until(
    'the PDB',
    async () =>
      (await lab.kubectl('-n', 'shop', 'get', 'pdb', 'pair', '-o', 'jsonpath={.status.currentHealthy}')) === '1',
  );
  const before = [...lab.podsOf('pair'), ...lab.podsOf('shy')].map(({ uid }) => uid).sort();
  scene.release();
  expect((await scene.reports(mixed, 'DrainBlocked')).message).toContain(
    `shop/${lab.podsOf('pair').find((pod) => pod.status.containerStatuses[0].ready).name}: `,
  );
  await Promise.all([mixed, unready].map((machine) => scene.givenBack(machine)));
  expect([...lab.podsOf('pair'), ...lab.podsOf('shy')].map(({ uid }) => uid).sort()).toEqual(before);
  expect(new Set(scene.evictions().map(({ code }) => code))).toEqual(new Set([429]));
});

test('every kind of pod leaves or stays as it should, and in order', async () => {
  const { lab } = scene;
  const [machine] = await scene.fleet([{}, { labelled: false }]);
  const { name } = machine;
  const tolerations = [{ operator: 'Exists' }];
  await lab.deploy(
    workload('DaemonSet', 'logs', undefined),
    workload('StatefulSet', 'db', 1, { near: name }),
    deployment('scratch', 1, { near: name, spec: { volumes: [{ name: 'tmp', emptyDir: {} }] } }),
    deployment('broken', 1, { near: name, behaviour: 'unready' }),
    deployment('dns', 1, { near: name, spec: { priorityClassName: 'system-cluster-critical' } }),
    deployment('boomerang', 1, { spec: { ...only(machine.name), tolerations } }),
    deployment('pinned', 1, { spec: { nodeName: name } }),
    expendablePod('bare', name),
    expendablePod('done', name, { behaviour: 'complete', spec: { restartPolicy: 'Never' } }),
    expendablePod('mirror', name, { annotations: { 'kubernetes.io/config.mirror': 'hash' } }),
  );
  const stopping = barrier();
  machine.faults.before = (step) => (step === 'stopPod' ? stopping.wait() : undefined);
  scene.release();
  await scene.until('the drain', () => stopping.reached);
  await lab.apply(expendablePod('latecomer', name));
  stopping.open();
  await scene.updated(machine);

  const order = scene.evictions().map(({ pod }) => pod.split('-')[0]);
  expect(order.toSorted()).toEqual([
    'bare',
    'boomerang',
    'broken',
    'db',
    'dns',
    'done',
    'latecomer',
    'pinned',
    'scratch',
  ]);
  expect([order.slice(0, 2).sort(), order.at(-4), order.slice(-3).sort()]).toEqual([
    ['broken', 'done'],
    'dns',
    ['boomerang', 'db', 'pinned'],
  ]);
  expect(lab.podsOf('db')[0].spec.nodeName).not.toBe(name);
});

test('pods that must not be evicted hold back their own node, without a slot', async () => {
  const { lab } = scene;
  const drain = { podsWithoutController: 'block', podsWithEmptyDir: 'block', doNotDisturbSelector: 'tier in (batch)' };
  const [bare, scratch, marked, selected, free] = await scene.fleet(5, { drain });
  const pods = [
    barePod('bare', bare.name),
    deployment('scratch', 1, { near: scratch.name, spec: { volumes: [{ name: 'tmp', emptyDir: {} }] } }),
    deployment('marked', 1, { near: marked.name, annotations: { 'karpenter.sh/do-not-disrupt': 'true' } }),
    deployment('selected', 1, { near: selected.name, labels: { tier: 'batch' } }),
  ];
  await lab.deploy(...pods);
  scene.release();
  await scene.updated(free);
  expect((await scene.reports(bare, 'DrainBlocked')).message).toContain('drain.podsWithoutController');
  expect((await scene.reports(scratch, 'DrainBlocked')).message).toContain('drain.podsWithEmptyDir');
  await scene.reports(marked, 'DoNotDisturb', 'Waiting');
  await scene.reports(selected, 'DoNotDisturb', 'Waiting');
  expect(lab.observer.cordons.map(({ node }) => node)).toEqual([free.name]);
  await lab.remove(pods[2]);
  await scene.updated(marked);
});

test("a webhook's denial is named before the cordon, and is asked again whatever its status; a 429 is never overridden", async () => {
  const { lab } = scene;
  const [denied, busy] = await scene.fleet([{}, {}, { labelled: false }], { rollout: ALL_AT_ONCE, drain: OVERRIDE });
  await lab.deploy(
    expendablePod('guarded', denied.name),
    deployment('slow', 1, { near: busy.name, behaviour: 'crashloop' }),
  );
  const denials = [404, 400, 409];
  let busyReplies = 0;
  await guardEvictions(lab, ({ name, dryRun }) => {
    if (name !== 'guarded')
      return dryRun || ++busyReplies <= 2 ? { code: 429, message: 'moving it myself' } : undefined;
    const code = dryRun ? 403 : denials.shift();
    return code && { code, message: 'not <b>now</b>' };
  });
  scene.release();
  expect((await scene.reports(denied, 'AwaitingOperator')).message).toContain(
    'admission webhook "guard.example.com" denied the request: not <b>now</b>',
  );
  expect(scene.cordonsOf(denied)).toEqual([]);
  await scene.updated([busy, denied]);
  expect(scene.evictions('slow').map(({ code }) => code)).toEqual([429, 429, 201]);
  expect(scene.evictions('guarded').map(({ code }) => code)).toEqual([404, 400, 409, 201]);
});

test('a refused cordon frees the slot, and a pod that lands just before the reboot order costs no attempt', async () => {
  const { lab } = scene;
  const [refused, invaded] = await scene.fleet([{ version: '1.8.0' }, {}], { updates: { deny: ['1.9.0'] } });
  let inForce = false;
  let landed = false;
  await serveWebhook(lab, 'UPDATE', ['nodes', 'nodeupdates'], async ({ name, object }) => {
    inForce = true;
    if (name === refused.name && object.spec.unschedulable) return { code: 403, message: 'hands off' };
    if (landed || object.status.stage?.is !== 'Rebooting') return undefined;
    landed = true;
    await lab.deploy(expendablePod('invader', object.spec.node.name));
  });
  await scene.until(
    'the webhook to be in force',
    async () => (await lab.label(invaded, { probe: `${Date.now()}` }), inForce),
  );
  await scene.releaseToAll([refused, invaded]);
  expect((await scene.reports(refused, 'DrainBlocked', 'Blocked')).message).toMatch(/refused the cordon: .*hands off/);
  await scene.updated(invaded, undefined, 30_000);
  expect([scene.cordonsOf(invaded).length, scene.tally(invaded)]).toMatchObject([2, { reboots: 1, setbacks: 0 }]);
});

test('a cordon that an admission policy refuses is a setback, and its workflow stays open for the retry', async () => {
  const { lab } = scene;
  const [machine] = await scene.fleet(1);
  const ban = cordonBan(machine.name);
  const mayCordon = async () =>
    !(
      await lab
        .kubectl('patch', 'node', machine.name, '-p', '{"spec":{"unschedulable":true}}', '--dry-run=server')
        .catch(String)
    ).includes('hands off');
  await lab.apply(...ban);
  await scene.until('the policy to be in force', async () => !(await mayCordon()));
  const download = barrier();
  machine.host.faults.before = (command) => (command === 'prepare' ? download.wait() : undefined);
  scene.release();
  await scene.until('the download', () => download.reached);
  const [{ workflowExecutionStartedEventAttributes: first }] = await scene.history(machine);
  download.open();
  expect((await scene.reports(machine, 'DrainBlocked', 'Blocked')).message).toMatch(/refused the cordon: .*hands off/);

  await Promise.all(ban.map((manifest) => lab.remove(manifest)));
  await scene.until('the policy to be lifted', mayCordon);
  // A retry counts only once the attempt is over.
  await scene.until('the attempt to end', async () =>
    /TIMER_STARTED/.test(JSON.stringify(await scene.history(machine)).split('"finish"')[1]),
  );
  expect((await scene.history(machine))[0].workflowExecutionStartedEventAttributes).toEqual(first);
  await scene.retry(machine);
  await scene.updated(machine);
});

test('missing RBAC is found before the cordon', async () => {
  const { lab } = scene;
  const [machine] = await scene.fleet([{}, { labelled: false }]);
  await lab.deploy(expendablePod('bare', machine.name));
  const role = '/apis/rbac.authorization.k8s.io/v1/clusterroles/gantry-worker';
  const grant = (resources) =>
    lab.plane.admin.request('PATCH', role, {
      contentType: 'application/json-patch+json',
      query: { fieldManager: 'helm' },
      body: [{ op: 'replace', path: '/rules/2/resources', value: resources }],
    });
  await grant(['events']);
  await scene.until('doctor to see it', async () =>
    (await lab.cli('doctor')).stdout.includes('the worker may not create pods/eviction'),
  );
  scene.release();
  expect((await scene.reports(machine, 'DrainBlocked')).message).toContain('may not create pods/eviction');
  expect(scene.cordonsOf(machine)).toEqual([]);
  await grant(['pods/eviction', 'events']);
  await scene.updated(machine);
});

test('throttling is retried after Retry-After, a terminating namespace is waited out, and so are volumes, for a while', async () => {
  const { lab } = scene;
  const [throttled, doomed, attached] = await scene.fleet([{}, {}, {}, { labelled: false }], {
    rollout: ALL_AT_ONCE,
    drain: { volumeDetachTimeout: '2s' },
  });
  await lab.addNamespace('doomed');
  const volumes = [{ name: 'disk', persistentVolumeClaim: { claimName: 'disk' } }];
  await lab.deploy(
    expendablePod('throttled', throttled.name),
    expendablePod('tenant', doomed.name, { namespace: 'doomed' }),
    expendablePod('stateful', attached.name, { spec: { volumes } }),
  );
  // No evicted pod of the first node has a volume, so it does not wait for this one.
  for (const { name } of [throttled, attached]) {
    await lab.plane.admin.patch(`/api/v1/nodes/${name}/status`, {
      status: { volumesAttached: [{ name: 'disk', devicePath: '/dev/xvdb' }] },
    });
  }
  const asked = [];
  lab.apiFaults.fail = (_method, path) =>
    path.includes('throttled/eviction') && asked.push(Date.now()) === 1 ? 'throttle' : undefined;
  await lab.remove('/api/v1/namespaces/doomed');
  scene.release();
  await scene.updated([throttled, doomed, attached]);
  expect(asked[1] - asked[0]).toBeGreaterThanOrEqual(1000);
  expect((await lab.events(attached)).map(({ reason }) => reason)).toContain('VolumesStillAttached');
  expect((await lab.events(throttled)).map(({ reason }) => reason)).not.toContain('VolumesStillAttached');
});
