import { afterAll, afterEach, beforeAll, expect } from '@jest/globals';
import { Lab } from '../lab/lab.js';
import { ROOT, toolPath } from '../lab/tools.js';
import { eventually } from '../lab/wait.js';

export { eventually };

export const OLD = '1.9.0';
export const NEW = '1.10.0';
export const HOLD = 'gantry.bottlerocket.aws/hold';
export const OPT_IN = 'bottlerocket.aws/updater-interface-version';

/** Every node at once, so that one fleet can show several faults side by side. */
export const ALL_AT_ONCE = { maxConcurrent: 'unlimited', maxFailures: 100 };

/** A schedule with a daily window of two hours, which opens this many hours from now. */
export const windowIn = (hours) => ({
  windows: [{ start: new Date(Date.now() + hours * 3_600_000).toISOString().slice(11, 16), duration: '2h' }],
});

/** Something that a simulated machine waits at, until the test lets it through. */
export function barrier() {
  const { promise, resolve } = Promise.withResolvers();
  const state = { reached: false, open: resolve, wait: () => ((state.reached = true), promise) };
  return state;
}

/** What a chart applies, without what controllers and Gantry keep changing. */
export async function appliedObjects(lab) {
  const kinds = 'priorityclass,deployment,daemonset,statefulset,service,networkpolicy,role,pvc,configmap';
  const { items } = JSON.parse(await lab.kubectl('-n', 'gantry', 'get', kinds, '-o', 'json'));
  const applied = items.filter(({ metadata }) => metadata.annotations?.['meta.helm.sh/release-name']);
  return applied.map(({ metadata: { name, uid }, spec, rules, data }) => ({
    name,
    uid,
    spec,
    rules,
    data: name === 'gantry-state' ? Object.keys(data) : data,
  }));
}

export class Scene {
  lab;
  patienceMs = 90_000;

  /** Configures Gantry, and returns the machines once their agents have reported. */
  async fleet(specs, values = {}) {
    await this.lab.gantry.configure(values);
    const machines = await this.lab.addMachines(specs);
    const labelled = machines.filter(({ name }) => this.lab.node(name).metadata.labels[OPT_IN]);
    await this.until('the first checks', () =>
      labelled.every(
        (one) => this.status(one).host?.check && this.status(one).phase && this.status(one).reason !== 'Checking',
      ),
    );
    return machines;
  }

  release(release = NEW) {
    this.lab.repository.publish(release);
  }

  /** Hosts check at different moments, so their order is certain only if all have seen the release before any starts. */
  async releaseToAll(machines, release = { version: NEW }) {
    await this.lab.setPaused(true);
    this.release(release);
    await this.until('every host to see the release', () =>
      machines.every((one) => this.status(one).target_version === release.version),
    );
    await this.lab.setPaused(false);
  }

  /** Sets an hourly cron trigger, which comes while the worker is down. */
  async trigger(values = {}) {
    const [worker] = this.lab.gantry.of('worker');
    const justNow = new Date(Date.now() - 5000);
    const expression = `${justNow.getUTCSeconds()} ${justNow.getUTCMinutes()} * * * *`;
    await worker.stop('SIGTERM');
    await this.lab.gantry.configure({ ...values, scheduler_cron_expression: expression });
    const trigger = { expression, handledUntil: new Date(Date.now() - 120_000).toISOString(), due: [] };
    await this.lab.plane.admin.patch('/api/v1/namespaces/gantry/configmaps/gantry-state', {
      data: { 'state.json': JSON.stringify({ ...this.state(), trigger }) },
    });
    await worker.start();
  }

  status(machine) {
    return this.lab.status(machine);
  }

  /** A failure says what the fleet looked like. */
  async until(what, check, timeoutMs = this.patienceMs) {
    return eventually(what, check, timeoutMs).catch((error) => {
      throw new Error(`${error.message}\n${this.lab.describe()}`);
    });
  }

  async reports(machine, reason, phase) {
    const matches = (status) => status.reason === reason && status.phase === (phase ?? status.phase) && status;
    return this.until(`${machine.name} to report ${reason}`, () => matches(this.status(machine)));
  }

  halted(machines) {
    return this.until('the halt', () =>
      machines.map((machine) => this.status(machine)).find(({ reason }) => reason === 'Halted'),
    );
  }

  /** On the version, with its attempt over. */
  async updated(machines, version = NEW, timeoutMs) {
    const done = (machine) => {
      const { current_version, lastUpdate, phase } = this.status(machine);
      return (
        current_version === version &&
        lastUpdate?.version === version &&
        !this.hold(machine) &&
        ['UpToDate', 'Waiting'].includes(phase)
      );
    };
    await this.until(`the update to ${version}`, () => [machines].flat().every(done), timeoutMs);
  }

  hold({ name }) {
    const annotation = this.lab.node(name)?.metadata.annotations?.[HOLD];
    return annotation && JSON.parse(annotation);
  }

  cordoned({ name }) {
    return this.lab.node(name).spec.unschedulable === true;
  }

  cordonsOf({ name }) {
    return this.lab.observer.cordons.filter(({ node }) => node === name);
  }

  async givenBack(machine) {
    await this.until(
      `${machine.name} to be given back`,
      () => this.cordonsOf(machine).length > 0 && !this.cordoned(machine) && !this.hold(machine),
    );
  }

  state() {
    return JSON.parse(this.lab.world.configMaps.get('gantry-state')?.data?.['state.json'] ?? '{}');
  }

  /** What the fleet knows of a release. */
  releaseState(version = NEW) {
    return Object.entries(this.state().releases ?? {}).find(([key]) => key.endsWith(`/${version}`))?.[1] ?? {};
  }

  /** Real evictions of pods whose name starts like this, in order. */
  evictions(prefix = '') {
    return this.lab.observer
      .audit()
      .filter(
        ({ objectRef, requestURI }) =>
          objectRef?.subresource === 'eviction' && objectRef.name.startsWith(prefix) && !requestURI.includes('dryRun'),
      )
      .map(({ objectRef, responseStatus, requestReceivedTimestamp }) => ({
        pod: objectRef.name,
        code: responseStatus.code,
        at: Date.parse(requestReceivedTimestamp),
      }))
      .sort((a, b) => a.at - b.at);
  }

  /** Runs `gantry ui` until the lab ends, and returns the link that it puts first. */
  async serveUi(...args) {
    const launch = { command: toolPath('node'), args: [`${ROOT}/dist/client.js`, 'ui', ...args], env: this.lab.env };
    const ui = this.lab.supervisor.daemon(['gantry-ui', ...args].join('-'), launch).start();
    return this.until('the UI', () => /(http:\S+)\n/.exec(ui.log)?.[1]);
  }

  async json(...args) {
    return JSON.parse((await this.lab.cli(...args, '-o', 'json')).stdout);
  }

  workflow(action, { name }, ...args) {
    return this.lab.temporalCli('workflow', action, '-w', `node-update-${name}`, ...args);
  }

  /** With the command that the manual gives. A workflow opens a moment after its node's status is written. */
  retry(machine, ...args) {
    return this.until('the retry to be taken', () => this.workflow('signal', machine, '--name', 'retry', ...args));
  }
}

/** One lab for the file. After each test the observer must have nothing to report, and the cluster is emptied. */
export function useLab(options = {}) {
  const scene = new Scene();
  beforeAll(async () => {
    scene.lab = await Lab.start(options);
  });
  afterEach(async () => {
    const verdict = await scene.lab.observer.verdict();
    const description = scene.lab.describe();
    await scene.lab.reset();
    expect(verdict.length > 0 ? [...verdict, description] : []).toEqual([]);
  });
  afterAll(() => scene.lab?.stop());
  return scene;
}
