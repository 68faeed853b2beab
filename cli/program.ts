import { Command, CommanderError, Option } from 'commander';
import { errorMessage } from '../domain/lib/text.js';
import { MINUTE } from '../domain/lib/time.js';
import { WITH_PODS, type Kind } from '../kube/cache.js';
import { EXIT, render, UsageError, type Result } from './output.js';
import type { GlobalOptions, Session } from './session.js';
import type * as ClusterCommands from './cluster-commands.js';
import type { StatusOptions } from './status.js';
import { concurrency, durationFlag, events, moment, port, timeout } from './flag-values.js';
import { checkConfig } from './check-config.js';

/** Listing every pod is slow in a large cluster, so only the commands that plan do it. */
const WITHOUT_PODS: Kind[] = ['nodes', 'attempts', 'shadows', 'state'];

const ONLY_FOR: Record<string, string[] | undefined> = { csv: ['history', 'report'], html: ['report'] };

const WHY = ['--reason <text>', 'why, for the history'] as const;

type Act = (commands: typeof ClusterCommands, session: Session) => Result | Promise<Result>;

export type Demo = (options: { scenario: string; keep?: boolean }) => Promise<number>;

export interface Invocation {
  /** What follows `gantry`. */
  args: string[];
  version: string;
  demo: Demo;
}

function buildProgram({ version, demo }: Invocation, done: (result: Result | number) => void): Command {
  const program = new Command('gantry')
    .description('See and steer the updates of Bottlerocket nodes.')
    .version(version)
    .option('-n, --namespace <name>', "Gantry's namespace (default: GANTRY_NAMESPACE, or wherever it is installed)")
    .addOption(
      new Option('-o, --output <format>', 'output format; csv is for history and report, html for report')
        .choices(['text', 'json', 'csv', 'html'])
        .default('text'),
    )
    .addOption(
      new Option('--timeout <duration>', 'how long to wait for a request to take effect')
        .argParser(timeout)
        .default(3 * MINUTE, '3m'),
    )
    .option('--kubeconfig <file>', 'as in kubectl')
    .option('--context <name>', 'as in kubectl')
    .option('--cluster <name>', 'as in kubectl')
    .option('--user <name>', 'as in kubectl')
    .option('-s, --server <url>', 'as in kubectl')
    .option('--token <token>', 'as in kubectl')
    .configureHelp({ showGlobalOptions: true })
    .addHelpText(
      'after',
      '\nExamples:\n  gantry status\n  gantry explain NODE\n\nThe start of a name is enough for NODE, if only one node has it.\nExit codes: 0 done, 1 failed, 2 wrong usage, 3 something needs attention.',
    )
    .hook('preAction', (root, chosen) => {
      const { output } = root.opts<GlobalOptions>();
      if (ONLY_FOR[output] && !ONLY_FOR[output].includes(chosen.name()))
        throw new UsageError(
          `-o ${output} is only for gantry ${ONLY_FOR[output].join(' and ')}; allowed here: text or json`,
        );
    })
    .exitOverride();

  const command = (usage: string, description: string, ...examples: string[]): Command =>
    program
      .command(usage)
      .description(description)
      .addHelpText('after', `\nExamples:\n${examples.map((line) => `  gantry ${line}`).join('\n')}`);
  const forNodes = (...described: Parameters<typeof command>): Command =>
    command(...described)
      .option('-l, --selector <labels>', 'the nodes with these labels, as in kubectl')
      .option('--pool <name>', 'the nodes of this pool');
  const look = async (
    kinds: Kind[],
    act: Act,
    how: { watch?: boolean; evenIfRemoved?: boolean } = {},
  ): Promise<void> => {
    const commands = await import('./cluster-commands.js');
    done(await act(commands, await commands.openSession(program.opts<GlobalOptions>(), kinds, how)));
  };
  /** Names the cluster before it changes anything there. */
  const change = (kinds: Kind[], act: Act): Promise<void> => {
    const announced: Act = async (commands, session) => {
      const { context, server } = commands.describeContext(session);
      process.stderr.write(`Context: ${context} (${server})\n`);
      const result = await act(commands, session);
      return { ...result, data: { ...result.data, context } };
    };
    return look(kinds, announced, { watch: true });
  };

  forNodes(
    'status',
    'Show the fleet, with the nodes that need a person on top.',
    'status --watch',
    'status --pool kafka',
    "status -o json | jq '.nodes[]'",
  )
    .option('-w, --watch', 'keep showing it')
    .option('--all', 'list every node')
    .option(
      '--exit-code',
      'exit with 3 if a node needs attention or is overdue, a release is halted or Gantry is stalled',
    )
    .action((options: StatusOptions) =>
      look(WITHOUT_PODS, (run, session) => run.status(session, options), { watch: options.watch }),
    );
  forNodes(
    'explain [nodes...]',
    "Show a node's timeline, why it is not moving, and what to run next.",
    'explain ip-10-0-1-7',
  ).action((nodes: string[], options: object) =>
    look(WITHOUT_PODS, (run, session) => run.explain(session, nodes, options)),
  );
  forNodes(
    'plan [nodes...]',
    'Rehearse the rollout: when each pool is updated, and which workloads go down or block. Changes nothing, and needs no installation.',
    'plan',
    'plan --to 1.32.0',
    'plan --values values.yaml --to 1.32.0 --exit-code',
  )
    .option('--values <file>', 'try this values file in place of the installed one')
    .option('--to <version>', 'try a release that is not out yet')
    .option(
      '--exit-code',
      'exit with 3 if a workload would be hurt, a node would be stuck, or something may not be read',
    )
    .action(async (nodes: string[], options: object) =>
      done(await (await import('./cluster-commands.js')).planCommand(program.opts<GlobalOptions>(), nodes, options)),
    );
  command(
    'history',
    'Show which node ran which version when, who did what and why, and how long each release took.',
    'history --since 7d',
    'history --node ip-10-0-1-7',
    'history --since 2027-01-01 --until 2027-04-01 -o csv > q1.csv',
    'history --event ReleaseCovered',
  )
    .option('--since <when>', 'a duration ago, or a UTC date', moment)
    .option('--until <when>', 'the same, for the end; that date is not included', moment)
    .option('--node <name>', 'only this node, even if it has been deleted')
    .option('--pool <name>', 'only this pool')
    .option('--event <names>', 'only these events, with commas between them', events)
    .action((options: { node?: string }) =>
      look(options.node ? ['nodes'] : [], (run, session) => run.history(session, options), { evenIfRemoved: true }),
    );
  command(
    'report',
    'For an auditor: how long each release took in each pool, who approved it, every exception, and the gaps in the record.',
    'report --since 90d',
    'report --since 2027-01-01 --until 2027-04-01 -o html > q1.html',
  )
    .requiredOption('--since <when>', 'a duration ago, or a UTC date', moment)
    .option('--until <when>', 'the same, for the end; that date is not included', moment)
    .action((options: object) => look([], (run, session) => run.report(session, options), { evenIfRemoved: true }));
  command(
    'doctor',
    'Check the installation and the cluster. Exits with 3 if it finds a problem.',
    'doctor',
    'doctor --bundle gantry-bug.json',
  )
    .option('--bundle <file>', 'also write what a bug report needs to this JSON file, without credentials')
    .action(({ bundle }: { bundle?: string }) =>
      bundle === undefined
        ? look(WITH_PODS, (run, session) => run.doctor(session))
        : look([], (run, session) => run.doctorWithBundle(session, bundle, version), { evenIfRemoved: true }),
    );
  command(
    'ui [node]',
    "Serve the Temporal web UI on loopback, and link to the stuck nodes or to one node's cause.",
    'ui',
    'ui ip-10-0-1-7',
    'ui --port 8233',
  )
    .addOption(new Option('--port <number>', 'local port').argParser(port).default(0, 'a free one'))
    .action((node: string | undefined, options: { port: number }) =>
      look(node ? ['nodes'] : [], (run, session) => run.ui(session, node, options)),
    );

  forNodes(
    'retry [nodes...]',
    'Try a waiting or failed update again now, or check for a release.',
    'retry ip-10-0-1-7',
    'retry --all',
    'retry --all --pool kafka',
  )
    .option('--all', 'every node that needs attention, except those whose update a person has aborted')
    .option(...WHY)
    .action((nodes: string[], options: object) =>
      change(WITH_PODS, (run, session) => run.retry(session, nodes, options)),
    );
  forNodes(
    'abort [nodes...]',
    "Stop a node's update and keep it on its version until a retry, or call off its reboot.",
    'abort ip-10-0-1-7',
  )
    .option(...WHY)
    .action((nodes: string[], options: object) =>
      change(WITH_PODS, (run, session) => run.abort(session, nodes, options)),
    );
  forNodes(
    'release [nodes...]',
    'Give a cordoned node back now. Needs neither Temporal nor a worker.',
    'release ip-10-0-1-7',
    'release --all',
  )
    .option('--all', 'every node that Gantry has cordoned; it skips no hook')
    .option('--force', 'also a node that is down, or whose reboot order has expired, or that only waits for its hooks')
    .option(...WHY)
    .action((nodes: string[], options: object) =>
      change(WITHOUT_PODS, (run, session) => run.release(session, nodes, options)),
    );
  command(
    'pause',
    'Start no more updates, and give back the nodes that are not yet activated.',
    'pause --reason "incident 4711"',
  )
    .option('--reason <text>', 'why, for whoever finds it paused')
    .option('--pool <name>', 'pause only this pool')
    .action((options: object) => change(WITHOUT_PODS, (run, session) => run.pause(session, options)));
  command('resume', 'End a pause. With --allow, let a version go on instead.', 'resume', 'resume --allow 1.26.0')
    .option('--allow <version>', 'allow a version that is halted, rolled back or in doubt')
    .option('--pool <name>', 'end the pause of this pool')
    .option(...WHY)
    .action((options: object) => change(WITHOUT_PODS, (run, session) => run.resume(session, options)));
  command('recover', 'Go on after the fleet state was lost, with what Gantry has rebuilt from the history.', 'recover')
    .option(...WHY)
    .action((options: object) => change(WITHOUT_PODS, (run, session) => run.recover(session, options)));
  command(
    'approve <version>',
    'Let a version start where rollout.approval is required.',
    'approve 1.31.0',
    'approve 1.31.0 --pool gpu',
    'approve 1.31.0 --withdraw',
  )
    .option('--withdraw', 'take the approval back')
    .option('--pool <name>', 'approve it only for this pool (default: for every pool)')
    .option(...WHY)
    .action((version: string, options: object) =>
      change(['state'], (run, session) => run.approve(session, version, options)),
    );
  command(
    'rollback',
    'Deny a bad release, and take its nodes back through the normal drain and reboot.',
    'rollback',
    'rollback --to 1.25.0 --dry-run',
    'rollback --now',
  )
    .option('--to <version>', 'the version to go back to (default: the one the nodes came from)')
    .option('--from <version>', 'the bad version (default: the halted one, or else the last one installed)')
    .option('--now', 'pass a closed window, a freeze, a closed gate and rollout.maxUnhealthy')
    .option('--dry-run', 'show which nodes would go where, and change nothing')
    .option(...WHY)
    .action((options: object) => change(WITHOUT_PODS, (run, session) => run.rollback(session, options)));
  forNodes(
    'expedite [nodes...]',
    'For a while, let nodes pass waves, release age, windows, freezes and the order of pools. Default: all nodes.',
    'expedite --dry-run',
    'expedite --for 12h --reason CVE-2027-1234 --soak 5m --max-concurrent 10',
    'expedite --cancel',
  )
    .addOption(new Option('--all', 'every node').hideHelp())
    .option('--for <duration>', 'how long, up to 7d', durationFlag)
    .option(...WHY)
    .option('--soak <duration>', 'a shorter rollout.canary.soak', durationFlag)
    .option('--keep-order', 'still let earlier pools go first')
    .option('--max-concurrent <amount>', 'a higher rollout.maxConcurrent: a count or a percentage', concurrency)
    .option('--dry-run', 'list every obstacle of each node, and change nothing')
    .option('--cancel', 'end every expedite now')
    .action((nodes: string[], options: object) =>
      change(WITHOUT_PODS, (run, session) => run.expedite(session, nodes, options)),
    );
  forNodes(
    'reboot [nodes...]',
    'Drain and reboot nodes once, with no update, under the same rules as an update.',
    'reboot ip-10-0-1-7 --reason "stuck mount"',
    'reboot --all --reason "new kernel setting"',
    'reboot --cancel',
  )
    .option('--all', 'every labelled node')
    .option(...WHY)
    .option('--dry-run', 'list every obstacle of each node, and change nothing')
    .option('--cancel', 'drop every reboot that has not been ordered yet')
    .option('--resume', 'go on after a failed node has stopped the reboots')
    .action((nodes: string[], options: object) =>
      change(WITHOUT_PODS, (run, session) => run.requestReboot(session, nodes, options)),
    );

  command(
    'check-config <file>',
    'Check a values file, and show its next windows. Needs no cluster, but matches its pools against one if it can.',
    'check-config values.yaml',
  ).action(async (file: string) => done(await checkConfig(file, program.opts<GlobalOptions>())));
  command(
    'demo',
    'Update a simulated fleet on a real control plane and a real Temporal, on this machine.',
    'demo',
    'demo --scenario blocked-drain --keep',
  )
    .addOption(
      new Option('--scenario <name>', 'what to show')
        .choices(['rollout', 'blocked-drain', 'lost-agent', 'override', 'bad-release', 'pools'])
        .default('rollout'),
    )
    .option('--keep', 'keep the lab running, to explore it')
    .action(async (options: { scenario: string }) => done(await demo(options)));
  program.command('keep-objects <objects...>', { hidden: true }).action(async (objects: string[]) => {
    done(await (await import('./cluster-commands.js')).keepObjects(objects));
  });
  command(
    'prepare-uninstall',
    'Pause, and give back every node and host setting. helm uninstall runs this by itself.',
    'prepare-uninstall',
  ).action(() => change(WITH_PODS, (run, session) => run.prepareUninstall(session)));
  return program;
}

/** Returns the exit code. */
export async function runCommandLine(invocation: Invocation): Promise<number> {
  let exitCode = EXIT.ok;
  const program = buildProgram(invocation, (result) => {
    if (typeof result !== 'number') process.stdout.write(render(result, program.opts<GlobalOptions>().output));
    exitCode = typeof result === 'number' ? result : (result.exitCode ?? EXIT.ok);
  });
  try {
    await program.parseAsync(invocation.args, { from: 'user' });
    return exitCode;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.ok : EXIT.usage;
    process.stderr.write(`gantry: ${errorMessage(error)}\n`);
    return error instanceof UsageError ? EXIT.usage : EXIT.failed;
  }
}
