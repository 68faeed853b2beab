import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { indent, paint, table } from '../../cli/output.js';
import { isActive } from '../../domain/model/reasons.js';
import { formatDuration } from '../../domain/lib/time.js';
import { Lab } from '../testbed/lab.js';
import type { Machine } from '../machines/machine.js';
import { NEW, OLD, STORIES, type Stage } from './stories.js';
import { ROOT, toolPath } from '../support/tools.js';
import { eventually } from '../support/wait.js';
import { budget, deployment, workload } from '../machines/workloads.js';

const TIMINGS = { podStartMs: 300, podStopMs: 300, stageMs: 1500, rebootMs: 2000 };

const isLabelled = (lab: Lab, { name }: Machine): boolean =>
  'bottlerocket.aws/updater-interface-version' in (lab.node(name)?.metadata?.labels ?? {});

function stateOf(lab: Lab, machine: Machine): string {
  const { phase = 'starting', reason } = lab.status(machine);
  return isLabelled(lab, machine) ? `${phase}${reason ? ` (${reason})` : ''}` : 'not labelled';
}

const fleetTable = (lab: Lab): string =>
  table(
    ['NODE', 'VERSION', 'REBOOTS', 'CORDONED', 'STATE'],
    [...lab.machines.values()].map((machine) => [
      machine.name,
      machine.host.version,
      `${machine.reboots}`,
      lab.node(machine.name)?.spec?.unschedulable ? 'yes' : '',
      stateOf(lab, machine),
    ]),
  );

/** On a terminal, a table that is redrawn below the narration. Elsewhere, a line for each change. */
class Screen {
  private readonly startedAt = Date.now();
  private readonly shown = new Map<string, string>();
  private drawnLines = 0;
  private lab?: Lab;
  private timer?: NodeJS.Timeout;

  say(text: string): void {
    this.erase();
    console.log(text);
    this.draw();
  }

  get elapsed(): string {
    return formatDuration(Math.max(1000, Date.now() - this.startedAt));
  }

  follow(lab: Lab | undefined): void {
    this.erase();
    clearInterval(this.timer);
    this.lab = lab;
    if (lab) this.timer = setInterval(() => this.draw(), 100);
  }

  private erase(): void {
    if (this.drawnLines > 0) process.stdout.write(`\x1b[${this.drawnLines}F\x1b[J`);
    this.drawnLines = 0;
  }

  private draw(): void {
    const { lab } = this;
    if (!lab) return;
    if (process.stdout.isTTY) {
      const text = `\n${fleetTable(lab)}\n`;
      this.erase();
      process.stdout.write(text);
      this.drawnLines = text.split('\n').length - 1;
      return;
    }
    for (const machine of lab.machines.values()) {
      const state = stateOf(lab, machine);
      if (this.shown.get(machine.name) !== state)
        console.log(`${this.elapsed.padStart(6)}  ${machine.name}  ${machine.host.version.padEnd(6)}  ${state}`);
      this.shown.set(machine.name, state);
    }
  }
}

function explorationHints(lab: Lab): string {
  const bin = lab.supervisor.path('bin');
  mkdirSync(bin);
  for (const name of ['gantry', 'kubectl-gantry']) {
    writeFileSync(join(bin, name), `#!/bin/sh\nexec "${toolPath('node')}" "${join(ROOT, 'dist/client.js')}" "$@"\n`, {
      mode: 0o755,
    });
  }
  return [
    'The lab keeps running until Ctrl-C. In another shell:',
    ...Object.entries(lab.env).map(([name, value]) => `  export ${name}=${value}`),
    `  export PATH="${bin}:${dirname(toolPath('kubectl'))}:$PATH"`,
    '  gantry status',
    `  gantry explain ${[...lab.machines.keys()][0]}`,
    `  kubectl -n ${lab.namespace} get brs`,
    '  temporal workflow list',
    `  helm upgrade gantry "${join(ROOT, 'helm')}" -n ${lab.namespace} --reuse-values --set rollout.maxConcurrent=3`,
    `The web UI is at ${lab.temporal.uiUrl}, and the logs are in ${lab.supervisor.path('logs')}.`,
  ].join('\n');
}

async function perform(lab: Lab, screen: Screen, scenario: string, keep: boolean): Promise<string[]> {
  const story = STORIES[scenario];
  if (!story) throw new Error(`there is no scenario "${scenario}"`);
  // A node that was born on the new version keeps it, although the others cannot see it yet.
  lab.repository.publish({ version: NEW, wave: [] });
  const machines = (await lab.addMachines(story.machines)) as Stage['machines'];
  await lab.deploy(
    deployment('web', 6),
    budget('web'),
    deployment('api', 4),
    budget('api'),
    workload('DaemonSet', 'logs', undefined),
  );
  const managed = machines.filter((machine) => isLabelled(lab, machine));
  await eventually('the agents', () => managed.every((machine) => lab.status(machine).phase === 'UpToDate'));
  const due = managed.filter(({ host }) => host.version === OLD);
  screen.say(`Temporal web UI: ${lab.temporal.uiUrl}`);
  screen.say(
    `${machines.length} nodes run "web" and "api" under PodDisruptionBudgets; ${due.length} are labelled and on ${OLD}.`,
  );
  screen.follow(lab);

  const show = async (...args: string[]): Promise<void> => {
    const { stdout, stderr } = await lab.cli(...args);
    screen.say(`\n${paint('bold', `$ gantry ${args.join(' ')}`)}\n${indent(stdout + stderr)}`);
  };
  const version = await story.play({ lab, machines, say: (text) => screen.say(text), show, keep });
  if (version) {
    await lab.observer.expectConvergence(() => due, version, 90_000);
    await eventually('every update to end', () =>
      managed.every((machine) => !isActive(lab.status(machine).phase) && lab.status(machine).reason !== 'Checking'),
    );
  }
  const wrong = machines.filter((machine) => machine.reboots > (!due.includes(machine) ? 0 : version === NEW ? 1 : 2));
  return [...(await lab.observer.verdict()), ...wrong.map(({ name, reboots }) => `${name} rebooted ${reboots} times`)];
}

export async function runDemo({ scenario, keep = false }: { scenario: string; keep?: boolean }): Promise<number> {
  const screen = new Screen();
  let lab: Lab | undefined;
  let exitCode = 130;
  // Until the lab is up, exiting is enough: its reaper clears away whatever has started.
  const stop = (): void => void Promise.resolve(lab?.stop()).finally(() => process.exit(exitCode));
  process.once('SIGINT', stop).once('SIGTERM', stop);
  screen.say('Starting etcd, Kubernetes, Temporal and Gantry on loopback. Only the machines are simulated.');
  try {
    lab = await Lab.start(TIMINGS, STORIES[scenario]?.values);
    const problems = await perform(lab, screen, scenario, keep);
    screen.follow(undefined);
    const reboots = [...lab.machines.values()].reduce((sum, machine) => sum + machine.reboots, 0);
    screen.say(
      `\n${fleetTable(lab)}\n\n${reboots} reboots in ${screen.elapsed}, with at most ${lab.observer.peakOut} out of service at once.`,
    );
    screen.say(
      problems.length === 0 ? paint('green', 'The observer saw no broken promise.') : paint('red', problems.join('\n')),
    );
    exitCode = problems.length === 0 ? 0 : 1;
    if (!keep) return exitCode;
    screen.say(`\n${explorationHints(lab)}`);
    return await new Promise(() => undefined);
  } finally {
    screen.follow(undefined);
    await lab?.stop();
  }
}
