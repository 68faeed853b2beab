/** The life of one installation, from `helm install` to `helm uninstall`. Each test starts where the last one ended. */
import { expect, test } from '@jest/globals';
import { readFileSync } from 'node:fs';
import { app, hookJob } from '../../lab/cluster/manifests.js';
import { ROOT, toolPath } from '../../lab/support/tools.js';
import { budget } from '../../lab/machines/workloads.js';
import { isReady } from '../../lab/machines/world.js';
import { frameWith, withPage } from '../browser.js';
import { sendRequests } from './requests.js';
import { BRISK, useCluster } from './support.js';
import { expectTemporalClosed } from './temporal-ports.js';

const scene = useCluster(3);

/** The manual's line for the temporal CLI that starts like this. */
const documented = (start, { name }) =>
  new RegExp(`^temporal (${start} .*)$`, 'm')
    .exec(readFileSync(`${ROOT}/docs/operating.md`, 'utf8'))[1]
    .replace('NODE', name);

const timeOf = (what, check) => scene.until(what, check).then(() => Date.now());

/** The names of the nodes that Gantry keeps new pods away from. */
const avoided = () =>
  scene.nodes
    .map(({ name }) => name)
    .filter((name) =>
      scene.lab
        .node(name)
        .spec.taints?.some(
          ({ key, effect }) => `${key}:${effect}` === 'gantry.bottlerocket.aws/avoid:PreferNoSchedule',
        ),
    );

test("after the README's install, no agent or worker waits for a kubelet to refresh its certificates, and doctor finds no problem", async () => {
  const { lab, nodes } = scene;
  const served = timeOf('an apiserver', () => lab.ownPods('apiserver').some(isReady));
  const reported = timeOf('the agents', () => nodes.every((node) => scene.status(node).host));
  const connected = timeOf('the workers', () => lab.ownPods('worker').filter(isReady).length === 2);
  const listening = timeOf('Temporal', () => lab.ownPods('temporal').some(isReady));
  await lab.install();
  expect((await reported) - (await served)).toBeLessThan(15_000);
  expect((await connected) - (await listening)).toBeLessThan(30_000);

  await lab.whenRolledOut();
  await scene.upToDate();
  expect(await lab.cli('doctor')).toMatchObject({ code: 0, stdout: expect.stringMatching(/^No problem found\./) });
});

test('no port of Temporal or of its web UI serves an ordinary pod', () => expectTemporalClosed(scene));

test("the manual's port-forward reaches Temporal with no certificate, and so does gantry in a worker's pod", async () => {
  const { lab } = scene;
  const [, line] = /`kubectl (-n gantry port-forward svc[^`]*)`/.exec(
    readFileSync(`${ROOT}/docs/operating.md`, 'utf8'),
  );
  const forward = lab.supervisor.daemon('forward', {
    command: toolPath('kubectl'),
    args: line.split(' '),
    env: lab.env,
  });
  forward.start();
  await scene.until('the port-forward', () => forward.log.includes('Forwarding from'));
  expect(await lab.shell('temporal workflow describe -w fleet')).toContain('steerFleet');
  await forward.stop();
  const doctor = await lab.shell('kubectl -n gantry exec deploy/gantry-worker -- gantry doctor || true');
  expect(doctor).toContain('ok    temporal: reachable');
});

test('a shorter updates.checkInterval makes no agent look silent', async () => {
  const { lab, nodes } = scene;
  // Three of the new intervals and 30 s is the silence that would count.
  const lastReport = () => Math.max(...nodes.map((node) => Date.parse(scene.status(node).reportedAt)));
  await lab.deploy(app('web', 3), budget('web'));
  await scene.until('the reports to be old', () => Date.now() - lastReport() > 36_000);
  await lab.shell('helm upgrade gantry ./helm -n gantry --reuse-values --set updates.checkInterval=2s');
  const shown = await scene.json('status');
  await lab.upgrade({ ...BRISK, rollout: { ...BRISK.rollout, canary: { ...BRISK.rollout.canary, bake: '0s' } } });
  expect(shown.nodes.map(({ reason }) => reason)).toEqual([null, null, null]);
});

test('Temporal dispatches work soon after its pod is replaced', async () => {
  const { lab } = scene;
  const [{ uid }] = lab.ownPods('temporal');
  await lab.kubectl('-n', 'gantry', 'delete', 'pod', 'gantry-temporal-0', '--wait=false');
  const ready = await timeOf('its successor', () =>
    lab.ownPods('temporal').some((pod) => pod.uid !== uid && isReady(pod)),
  );
  const answered = await timeOf('a worker to answer', () => scene.temporal('workflow query -w fleet --name status'));
  const workers = lab.ownPods('worker').map(({ metadata }) => metadata.name);
  const polling = await timeOf('every worker to poll', async () => {
    const { taskQueue } = JSON.parse(await scene.temporal('workflow describe -w fleet -o json')).workflowExecutionInfo;
    const pollers = await scene.temporal(`task-queue describe --task-queue ${taskQueue}`);
    return workers.every((name) => pollers.includes(`@${name}`));
  });
  expect(workers).toHaveLength(2);
  expect(Math.max(answered, polling) - ready).toBeLessThan(25_000);
});

test('nothing has looked up a name outside the cluster', () => {
  const log = scene.lab.logOf(scene.lab.podsOf('coredns')[0]);
  const names = [...log.matchAll(/"\w+ IN (\S+)/g)].map(([, name]) => name);
  expect(names).toContain('gantry-temporal.gantry.svc.cluster.local.');
  expect(names.filter((name) => !/(^|\.)gantry-\w+\.gantry\.svc\./.test(name))).toEqual([]);
});

test('the workers and the agents follow their Services to new addresses', async () => {
  const { lab, nodes } = scene;
  await lab.kubectl('-n', 'gantry', 'delete', 'service', 'gantry-temporal', 'gantry-apiserver');
  await lab.upgrade({});
  // Connections that are open outlive a Service.
  await lab.kubectl('-n', 'gantry', 'delete', 'pods', '-l', 'app.kubernetes.io/component in (temporal, apiserver)');
  const since = Date.now();
  await scene.until('the agents', () => nodes.every((node) => Date.parse(scene.status(node).reportedAt) > since));
  await scene.until('a worker to answer', () => scene.temporal('workflow query -w fleet --name status'));
});

test('a rollout keeps to a PodDisruptionBudget, loses no request to a single replica, and updates the nodes that Gantry itself runs on', async () => {
  const { lab, nodes } = scene;
  const temporalsNode = scene.nodeOf(lab.ownPods('temporal')[0]);
  const serving = new Set();
  const count = () => serving.add(lab.podsOf('web').filter(isReady).length);
  const single = app('single', 1, { behaviour: 'lingers', near: scene.nodeWithoutTemporal.name });
  await lab.deploy(single);
  const requests = await sendRequests(scene, 'single');
  lab.world.pods.on('change', count);
  scene.release('1.10.0');
  await scene.updated(nodes, '1.10.0', 600_000);
  lab.world.pods.off('change', count);
  const { answered, lost } = await requests.stop();
  console.log(`${answered} requests were answered, and ${lost.length} lost.`);
  await lab.remove(single);

  expect([lost, answered > 100, scene.evictions('single').length > 0]).toEqual([[], true, true]);
  expect(Math.min(...serving)).toBe(2);
  expect(scene.disruptions()).toEqual(Array(3).fill({ reboots: 1, cordons: 1 }));
  expect(lab.observer.cordons.at(-1).node).toBe(temporalsNode.name);
  expect(nodes.map(({ name }) => lab.node(name).status.nodeInfo.osImage)).toEqual(
    Array(3).fill('Bottlerocket OS 1.10.0 (aws-k8s-1.34)'),
  );
  expect(scene.evictions('gantry-temporal')).not.toEqual([]);
});

test("kubectl drain moves Gantry's pods off their node for good", async () => {
  const { lab } = scene;
  await lab.whenRolledOut();
  const node = scene.nodeOf(lab.ownPods('temporal')[0]);
  const own = () => ['worker', 'apiserver', 'temporal', 'ui'].flatMap((component) => lab.ownPods(component));
  lab.observer.foreignCordons.add(node.name);
  await lab.kubectl('drain', node.name, '--ignore-daemonsets', '--delete-emptydir-data');
  await scene.until(
    'them to run elsewhere',
    () => own().length === 6 && own().every((pod) => isReady(pod) && pod.spec.nodeName !== node.name),
  );
  await lab.cordonByHand(node, false);
});

test('no container holds more memory than it requests', async () => {
  await scene.lab.whenRolledOut();
  const usage = ['agent', 'apiserver', 'worker', 'temporal', 'ui']
    .flatMap((component) => scene.lab.ownPods(component))
    .flatMap((pod) => {
      const declared = [...(pod.spec.initContainers ?? []), ...pod.spec.containers];
      const running = [...(pod.status.initContainerStatuses ?? []), ...pod.status.containerStatuses].filter(
        ({ state }) => state.running,
      );
      return running.map(({ name, containerID }) => ({
        name,
        usedMiB: Math.ceil(scene.nodeOf(pod).memoryOf(containerID) / 2 ** 20),
        requestedMiB: parseInt(declared.find((one) => one.name === name).resources.requests.memory),
      }));
    });
  process.stdout.write(`Memory in MiB: ${usage.map(({ name, usedMiB }) => `${name} ${usedMiB}`).join(', ')}\n`);
  expect(usage).toContainEqual(expect.objectContaining({ name: 'postgres' }));
  expect(usage.filter(({ usedMiB, requestedMiB }) => usedMiB === 0 || usedMiB > requestedMiB)).toEqual([]);
});

test('a crashlooping pod under a PodDisruptionBudget blocks its node, until the override is on', async () => {
  const { lab } = scene;
  const node = scene.nodeWithoutTemporal;
  const broken = [
    app('broken', 1, { behaviour: 'crashloop', near: node.name }),
    budget('broken', { maxUnavailable: 0 }),
  ];
  await lab.deploy(...broken);
  const [pod] = lab.podsOf('broken');
  scene.release({ version: '1.11.0', wave: [node.name] });
  await scene.until('the advice', () => scene.status(node).message.includes('drain.crashLoopOverride.enabled'));
  expect([scene.status(node).reason, scene.cordonsOf(node).length]).toEqual(['DrainBlocked', 1]);

  await lab.upgrade({ drain: { crashLoopOverride: { enabled: true, minRestarts: 2 } } });
  await scene.updated(node, '1.11.0');
  expect((await lab.events(node)).find(({ reason }) => reason === 'CrashLoopOverride').message).toContain(pod.name);
  await Promise.all(broken.map((manifest) => lab.remove(manifest)));
});

test('a stuck node is read in the web UI, which calls nobody and listens on loopback, and is retried with the temporal CLI', async () => {
  const { lab } = scene;
  const node = scene.nodeWithoutTemporal;
  node.host.faults.failing = ['prepare'];
  scene.release({ version: '1.12.0', wave: [node.name] });
  await scene.reports(node, 'StageFailed');
  await scene.until('the listing', async () =>
    (await scene.temporal(documented('workflow list', node))).includes(`node-update-${node.name}`),
  );
  expect(await scene.temporal(documented('workflow query', node))).toContain('StageFailed');

  const [stuck, cause] = [await scene.serveUi(), await scene.serveUi(node.name)];
  const url = new URL(stuck).origin;
  const origins = new Set();
  await withPage(async (page) => {
    page.on('request', (request) => request.url().startsWith('http') && origins.add(new URL(request.url()).origin));
    await page.goto(stuck);
    await page
      .getByRole('link', { name: `node-update-${node.name}` })
      .first()
      .waitFor();
    await page.goto(cause);
    await frameWith(page, 'could not be downloaded');
  });
  expect([...origins]).toEqual([url, new URL(cause).origin]);
  await expect(fetch(`http://${lab.ownPods('ui')[0].status.podIP}:8080/`)).rejects.toMatchObject({
    cause: { code: 'ECONNREFUSED' },
  });

  node.host.faults = {};
  await scene.temporal(documented('workflow signal', node));
  await scene.updated(node, '1.12.0');
});

test('a Job hook runs in a real container, and its last words reach the status', async () => {
  const { lab } = scene;
  const node = scene.nodeWithoutTemporal;
  const script = 'echo "$GANTRY_STAGE $GANTRY_NODE $GANTRY_POOL $GANTRY_TO $GANTRY_OUTCOME"';
  await lab.apply(hookJob('check', `${script}; exit 3`), hookJob('tell', script));
  await lab.label(node, { pool: 'kafka' });
  const hooks = {
    beforeDrain: [{ name: 'check', cronJob: 'shop/check' }],
    afterUncordon: [{ name: 'tell', cronJob: 'shop/tell' }],
  };
  const unused = {
    name: 'unused',
    selector: 'unused',
    hooks: { beforeDrain: [{ name: 'url', url: 'http://127.0.0.1:1', secretName: 'ops' }] },
  };
  await lab.kubectl('-n', 'gantry', 'create', 'secret', 'generic', 'ops', '--from-literal=token=t0ken');
  await lab.upgrade({ pools: [{ name: 'kafka', selector: 'pool=kafka', hooks }, unused, { name: 'default' }] });
  await lab.whenRolledOut();
  // A real kubelet mounts the Secret although it has only one of the keys.
  expect(await lab.shell('kubectl -n gantry exec deploy/gantry-worker -- cat /etc/gantry/secrets/ops/token')).toBe(
    't0ken',
  );
  await scene.until('the pool', () => scene.status(node).pool === 'kafka');
  scene.release({ version: '1.12.1', wave: [node.name] });
  const { message } = await scene.reports(node, 'HookFailed');
  expect(message).toContain(`exit code 3: beforeDrain ${node.name} kafka 1.12.1`);

  // A drain also removes finished pods, so each is read before the next attempt.
  const told = (outcome) =>
    scene.until(`the clean-up after ${outcome}`, () =>
      lab.podsOf('tell').some((pod) => lab.logOf(pod).includes(`afterUncordon ${node.name} kafka 1.12.1 ${outcome}`)),
    );
  await told('HookFailed');

  await lab.apply(hookJob('check', script));
  expect((await lab.cli('retry', '--pool', 'kafka')).code).toBe(0);
  await scene.updated(node, '1.12.1');
  await told('Updated');
  await lab.label(node, { pool: null });
  await lab.kubectl('-n', 'shop', 'delete', 'jobs', '--all');
});

test('a node whose agent is lost in the reboot goes back into service, and says so', async () => {
  const { lab } = scene;
  const node = scene.nodeWithoutTemporal;
  await lab.upgrade({ reboot: { agentTimeout: '20s' } });
  node.faults.locksAgentOut = true;
  scene.release({ version: '1.13.0', wave: [node.name] });
  await scene.reports(node, 'AgentLost');
  expect([scene.cordoned(node), node.host.version]).toEqual([false, '1.13.0']);
  expect((await lab.cli('status', '--exit-code')).code).toBe(3);

  node.faults.locksAgentOut = false;
  node.admitAgent(true);
  await scene.updated(node, '1.13.0');
});

test('a release that crashes workloads is halted by an experiment, with one node updated and every replica back on old nodes', async () => {
  const { lab, nodes } = scene;
  const canary = scene.nodeWithoutTemporal;
  const others = nodes.filter((node) => node !== canary);
  await lab.label(canary, { 'gantry.bottlerocket.aws/canary': 'true' });
  await lab.upgrade({
    rollout: { canary: { soak: '1m' } },
    reboot: { agentTimeout: '2m' },
    verify: { timeout: '30s' },
  });
  // With this many, whichever node is drained next has a pod to give.
  await lab.deploy(app('web', 6));
  const [rebootsBefore, cordonsBefore] = [nodes.map(({ reboots }) => reboots), lab.observer.cordons.length];
  const cordoned = () => lab.observer.cordons.slice(cordonsBefore).map(({ node }) => node);
  const onCanary = () => lab.podsOf('web').filter((pod) => scene.nodeOf(pod) === canary);
  scene.release({ version: '1.14.0', defect: 'crashesWorkloads' });
  await scene.until("the canary's reboot", () => canary.host.version === '1.14.0');
  expect(onCanary()).toEqual([]);

  // It stays empty until another node is drained for it.
  const tried = new Set();
  lab.world.pods.on('change', () => onCanary().forEach(({ name }) => tried.add(name)));
  await scene.until('a pod on the canary', () => onCanary()[0]);
  expect(cordoned()).toEqual([canary.name, expect.not.stringMatching(canary.name)]);
  await scene.reports(lab.machines.get(cordoned()[1]), 'AwaitingEvidence');

  const { message } = await scene.halted(others);
  // A busy kubelet may not have run a pod yet when it counts as sick.
  const fails = `shop/(\\S+) (?:keeps crashing|is not Ready|waits with \\w+) on ${canary.name}`;
  const story = new RegExp(`${fails}, recovered on the old node (\\S+), and failed again on 1\\.14\\.0: ${fails}\\.`);
  const [, before, old, after] = story.exec(message) ?? [];
  expect({ message, old, pods: [...tried].filter((name) => [before, after].includes(name)) }).toEqual({
    message: expect.stringContaining('keeps crashing'),
    old: expect.stringMatching(`^(${others.map(({ name }) => name).join('|')})$`),
    pods: [before, after],
  });
  await scene.until(
    'every replica to serve on an old node',
    () => onCanary().length === 0 && lab.podsOf('web').filter(isReady).length === 6,
  );
  await scene.until('only the canary to repel pods', () => avoided().join() === canary.name);
  for (const node of nodes) await scene.until(`${node.name} to be in service`, () => !scene.cordoned(node));
  expect(nodes.map(({ reboots }, index) => reboots - rebootsBefore[index])).toEqual(
    nodes.map((node) => (node === canary ? 1 : 0)),
  );
});

test('a rollback to the first revision keeps the halt, a pause, the history and the database', async () => {
  const { lab } = scene;
  await lab.cli('pause', '--reason', 'rolling back');
  const kept = async () => {
    const { pause, halts } = await scene.json('status');
    const claim = await lab.kubectl('-n', 'gantry', 'get', 'pvc', '-o', 'jsonpath={.items[*].metadata.uid}');
    return { pause, halts, claim };
  };
  const [before, { entries }] = [await kept(), await scene.json('history')];
  expect([before.pause.why, before.halts.length, entries.length > 0]).toEqual(['rolling back', 1, true]);
  await lab.shell('helm rollback gantry 1 -n gantry');
  await lab.whenRolledOut();
  expect(await kept()).toEqual(before);
  expect((await scene.json('history')).entries).toEqual(expect.arrayContaining(entries));

  await lab.shell('helm rollback gantry -n gantry');
  await lab.upgrade({});
  await lab.whenRolledOut();
  expect((await lab.cli('resume')).stdout).toMatch(/^Lifted the pause/);
});

test("the bad node's taint goes when the halt is lifted", async () => {
  const { lab, nodes } = scene;
  const bad = nodes.find(({ host }) => host.version === '1.14.0');
  // The release would otherwise start over with another canary.
  await lab.upgrade({ updates: { deny: ['1.14.0'] } });
  for (const node of nodes) if (node !== bad) await scene.reports(node, 'ReleaseDenied');
  expect(avoided()).toEqual([bad.name]);
  expect((await lab.cli('resume', '--allow', '1.14.0')).stdout).toContain('Lifted the halt of 1.14.0');
  await scene.until('the taint to go', () => avoided().length === 0);
});

test('an uninstall in mid-drain gives the node back, and returns the settings that Gantry borrowed', async () => {
  const { lab, nodes } = scene;
  const node = nodes.find(({ host }) => host.version === '1.14.0');
  await lab.remove(budget('web'));
  await lab.upgrade({ updates: { ignoreWaves: true, deny: ['1.11.0', '1.12.0', '1.12.1', '1.13.0', '1.14.0'] } });
  await scene.until('the borrowed setting', () => nodes.every(({ host }) => host.settings['ignore-waves']));
  await lab.deploy(app('slow', 1, { behaviour: 'neverStops', on: node.name }));
  const rebootsBefore = nodes.map(({ reboots }) => reboots);
  scene.release('1.15.0');
  await scene.until('the drain', () => scene.evictions('slow').length > 0);

  await lab.shell('helm uninstall gantry -n gantry');
  expect(nodes.map(({ reboots }) => reboots)).toEqual(rebootsBefore);
  for (const one of nodes) {
    expect([scene.cordoned(one), scene.hold(one), one.host.armed]).toEqual([false, undefined, false]);
    expect(one.host.settings).toMatchObject({ 'version-lock': 'latest', 'ignore-waves': false });
  }
  await scene.until(
    'the state and the keys to go',
    () =>
      !lab.world.configMaps.get('gantry-state') && lab.world.secrets.all().every(({ name }) => !name.endsWith('-tls')),
  );
  await scene.until('the claim to go', async () => !(await lab.kubectl('-n', 'gantry', 'get', 'pvc', '-o', 'name')));
});
