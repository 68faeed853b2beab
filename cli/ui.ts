import { UsageError, render } from './output.js';
import type { Session } from './session.js';
import { forwardPort } from './temporal-link.js';

export const STUCK_FILTER = 'GantryStuck = true AND ExecutionStatus = "Running"';

/** Serves until it is interrupted. */
export async function ui(session: Session, { port }: { port: number }): Promise<never> {
  const { enabled, address, namespace } = session.config.current.temporal;
  if (!enabled) throw new UsageError(`Temporal is not bundled here; use the web UI of the one at ${address}`);
  const url = `http://${await forwardPort(session, 'ui', 8080, port)}/namespaces/${namespace}/workflows`;
  const stuck = `${url}?query=${encodeURIComponent(STUCK_FILTER)}`;
  const text = `Temporal web UI: ${url}\nStuck nodes:     ${stuck}\nPress Ctrl-C to stop.`;
  process.stdout.write(render({ data: { url, stuck }, text }, session.options.output));
  return new Promise(() => undefined);
}
