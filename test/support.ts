import { afterAll, afterEach, beforeAll, expect } from '@jest/globals';
import { paths } from '../kube/paths.js';
import { Lab } from '../lab/testbed/lab.js';
import { ROOT, toolPath } from '../lab/support/tools.js';
import { eventually } from '../lab/support/wait.js';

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

export const inPool = (pool, ...names) => names.map((name) => ({ name, labels: { pool } }));
export const pool = (name, fields) => ({ name, selector: `pool=${name}`, ...fields });

/** Something that a simulated machine waits at, until the test lets it through. */
export function barrier() {
  const { promise, resolve } = Promise.withResolvers();
  const state = { reached: false, open: resolve, wait: () => ((state.reached = true), promise) };
  return state;
}

/** Stops the machine at this step of its boot, its kubelet or its host. */
export const holdAt = (machine, step) => {
  const gate = barrier();
  machine.faults.before = machine.host.faults.before = (reached) => (reached === step ? gate.wait() : undefined);
  return gate;
};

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

  /** One node for each set of hooks, all at once, each in a pool of its name. */
  onePoolEach(hooksByName, values) {
    return this.fleet(
      Object.keys(hooksByName).flatMap((name) => inPool(name, name)),
      {
        rollout: { maxConcurrent: 'unlimited' },
        pools: Object.entries(hooksByName).map(([name, hooks]) => pool(name, { hooks })),
        ...values,
      },
    );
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
  async until(what, check, timeoutMs = this.patienceMs, everyMs = undefined) {
    return eventually(what, check, timeoutMs, everyMs).catch((error) => {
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

  async says(machine, words) {
    await this.until(`${machine.name} to say "${words}"`, () => this.status(machine).message?.includes(words));
    return this.status(machine);
  }

  /** Its update is downloaded. */
  async staged(machines) {
    await this.until('the downloads', () => [machines].flat().every((one) => this.status(one).tally?.stagedInBoot));
  }

  /** Waits until `check` returns something for the JSON that the command prints. */
  shows(args, what, check) {
    return this.until(what, async () => check(await this.json(...args)), this.patienceMs, 500);
  }

  /** Waits for such an entry in `gantry history`. */
  recorded(event, fields = {}) {
    const fits = (entry) => Object.entries(fields).every(([key, value]) => entry[key] === value);
    return this.shows(['history', '--event', event], `the history's ${event}`, ({ entries }) => entries.find(fits));
  }

  /** On the version, with its attempt over. */
  async updated(machines, version = NEW, timeoutMs) {
    const done = (machine) => {
      const { current_version, phase } = this.status(machine);
      return (
        current_version === version &&
        this.attempts(machine).some(({ spec, status }) => spec.goal.to === version && status.returned) &&
        !this.hold(machine) &&
        ['UpToDate', 'Waiting'].includes(phase)
      );
    };
    await this.until(`the update to ${version}`, () => [machines].flat().every(done), timeoutMs);
  }

  hold({ name }) {
    return this.lab.observer.holdOn(name);
  }

  /** The node's NodeUpdates, oldest first. */
  attempts({ uid }) {
    return this.lab.world.attemptsOf(uid);
  }

  /** How many of the node's attempts have ordered a reboot, and how many have cost it a backoff. */
  tally(machine) {
    const ended = this.attempts(machine).flatMap(({ status }) => (status.ended ? status : []));
    const setbacks = ended.filter(({ outcome }) => outcome.reason && outcome.retry === 'backoff');
    const { outcome, ended: { at, retryAt } = {} } = setbacks.at(-1) ?? {};
    const onShadow = this.status(machine).tally ?? { setbacks: 0 };
    return {
      reboots: ended.filter(({ orderedAt }) => orderedAt).length,
      setbacks: setbacks.length + onShadow.setbacks,
      setback: onShadow.setback ?? (outcome && { reason: outcome.reason, message: outcome.message, at, retryAt }),
    };
  }

  /** Gantry has an attempt on the node that is not over. */
  isHeld(machine) {
    return Boolean(this.hold(machine));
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

  /** What people have asked for, of this kind. */
  asked(kind) {
    return this.state().directives.filter((one) => one.kind === kind);
  }

  /** What the fleet knows of a release. */
  releaseState(version = NEW) {
    return Object.entries(this.state().releases ?? {}).find(([key]) => key.endsWith(`/${version}`))?.[1] ?? {};
  }

  // No command shows the next few facts. Scenarios ask for them here, so that only this file knows how they are stored.

  /** The names of the nodes that have a slot. */
  slots() {
    return Object.values(this.state().grants ?? {}).map(({ node }) => node.name);
  }

  /** It is on record that the node has been told to reboot. */
  isKnownToReboot(machine) {
    return this.hold(machine)?.step === 'Rebooting';
  }

  /** Waits for the node to report the reason, and returns the count of its reboots and setbacks, with the last setback. */
  async attemptsWhen(machine, reason, phase) {
    await this.reports(machine, reason, phase);
    return this.tally(machine);
  }

  /** What counts against the release, as reasons by node. */
  blamed(version = NEW) {
    const { failures } = this.releaseState(version);
    return failures && Object.fromEntries(failures.map(({ node, reason }) => [node, reason]));
  }

  /** How many reboots into the release have counted, and the last nodes that were deleted during one. */
  rebootsJudged() {
    const { tried, vanishedInARow } = this.releaseState();
    return { tried, vanishedInARow };
  }

  /** The versions that the judge has a record of. */
  judgedVersions() {
    return Object.keys(this.state().releases).map((key) => key.split('/').at(-1));
  }

  canary() {
    const { soakFrom, passedAt } = this.releaseState().canaries?.amd64 ?? {};
    return { soakFrom: Date.parse(soakFrom), passed: Boolean(passedAt) };
  }

  /** The nodes that a cron trigger's run still includes. */
  dueInRun() {
    return this.state().trigger.due;
  }

  /** Whether a deleted node's hooks have yet to run. */
  owesCleanUp() {
    return this.lab.world.attempts
      .all()
      .some(({ status }) => status.ended?.nodeDeleted && status.stage.is !== 'Finished');
  }

  /** The start of the node's attempt and the deadline of its step, to the millisecond. */
  timesOf(machine) {
    const { since, deadline } = this.hold(machine);
    return { since, deadline };
  }

  /** Makes the nodes' last update look as if it had happened at this time. */
  async backdateUpdates(machines, at) {
    for (const machine of machines)
      await this.lab.plane.admin.patch(paths.attempts('gantry', this.attempts(machine).at(-1).name), {
        status: { returned: { at } },
      });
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

  /** Runs a command that must succeed without a warning, and returns what it printed. */
  async run(...args) {
    const { code, stdout, stderr } = await this.lab.cli(...args);
    expect([code, stderr.replace(/^Context: .*\n/, '')]).toEqual([0, '']);
    return stdout;
  }

  async json(...args) {
    return JSON.parse((await this.lab.cli(...args, '-o', 'json')).stdout);
  }

  workflow(action, { name }, ...args) {
    return this.lab.temporalCli('workflow', action, '-w', `node-update-${name}`, ...args);
  }

  /** The events of its workflow, with those of the runs that it continues. */
  async history(machine, ...args) {
    const { events } = JSON.parse(await this.workflow('show', machine, '-o', 'json', ...args));
    const before = events[0].workflowExecutionStartedEventAttributes.continuedExecutionRunId;
    return before ? [...(await this.history(machine, '-r', before)), ...events] : events;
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
