/** The API server's audit log: what Gantry's accounts asked, and every eviction. */
import { existsSync, readFileSync } from 'node:fs';

export interface AuditEvent {
  verb: string;
  requestURI: string;
  requestReceivedTimestamp: string;
  user: { username: string };
  objectRef?: { resource: string; subresource?: string; namespace?: string; name?: string };
  responseStatus?: { code: number };
}

export type AuditSource = Pick<AuditLog, 'events' | 'reset'>;

export class AuditLog {
  private from = 0;

  constructor(private readonly path: string) {}

  /** Those since the last `reset`. It goes line by line, since a large fleet's log is longer than a string can be. */
  events(): AuditEvent[] {
    const [log, events] = [this.read(), [] as AuditEvent[]];
    for (let start = this.from, end; (end = log.indexOf('\n', start)) >= 0; start = end + 1) {
      const line = log.toString('utf8', start, end);
      // A killed API server can leave half a line.
      if (line.lastIndexOf('{"kind":"Event"') === 0 && line.endsWith('}')) events.push(JSON.parse(line) as AuditEvent);
    }
    return events;
  }

  reset(): void {
    this.from = this.read().lastIndexOf('\n') + 1;
  }

  private read(): Buffer {
    return existsSync(this.path) ? readFileSync(this.path) : Buffer.alloc(0);
  }
}
