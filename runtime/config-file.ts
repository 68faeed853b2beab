import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { Logger } from 'pino';
import { configInForce, type Config } from '../domain/config/index.js';
import { describeOpenings } from '../domain/rules/schedule.js';

/** Logged whenever a config is loaded, so that the log tells which one a process runs on. */
export const configDigest = (text: string): string => hash('sha256', text).slice(0, 12);

/** The config in force. It follows the file. */
export class ConfigFile {
  current: Config;
  private text: string;

  constructor(
    private readonly path: string | undefined,
    private readonly log: Logger,
    private readonly process: 'worker' | 'apiserver',
  ) {
    this.text = this.read();
    this.current = configInForce(this.text);
    this.announce('the config is loaded');
  }

  /** Whether the file has changed. It is polled, since a kubelet swaps it through a symbolic link. */
  reload(): boolean {
    const text = this.read();
    // An empty file is one that is being rewritten; taking it would put every default into force for a moment.
    if (text === this.text || text === '') return false;
    this.text = text;
    this.current = configInForce(text, this.current);
    this.announce('the config has changed');
    return true;
  }

  private read(): string {
    return this.path ? readFileSync(this.path, 'utf8') : '';
  }

  private announce(news: string): void {
    this.log.info({ configDigest: configDigest(this.text) }, news);
    const { logLevels, warnings, schedule, refusal } = this.current;
    this.log.level = logLevels[this.process];
    if (refusal) return this.log.error(`the config is refused, so no node is updated: ${refusal}`);
    if (this.process !== 'worker') return;
    for (const warning of warnings) this.log.warn(warning);
    this.log.info(`next windows: ${describeOpenings(schedule, Date.now()).join('; ') || 'none'}`);
  }
}
