/** Reads Prometheus's answer to the operator's query. */
import { z } from 'zod';
import { oneLine, shortList } from '../lib/text.js';
import type { Gate } from '../model/snapshot.js';

const replySchema = z.object({
  status: z.string(),
  error: z.string().optional(),
  warnings: z.array(z.string()).nullish(),
  /** VictoriaMetrics says it this way. */
  isPartial: z.boolean().optional(),
  data: z.object({ resultType: z.string().optional(), result: z.array(z.unknown()) }).nullish(),
});
const seriesSchema = z.object({ metric: z.record(z.string(), z.string()) }).catch({ metric: {} });

function parseReply(text: string): z.infer<typeof replySchema> | undefined {
  try {
    return replySchema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

export function gateFrom(httpStatus: number, text: string): Gate {
  const { status, error, warnings, isPartial, data } = parseReply(text) ?? {};
  if (status !== 'success' || !data) {
    const hint = [401, 403].includes(httpStatus) ? '; check the credentials in rollout.gate.secretName' : '';
    return { state: 'unreachable', detail: oneLine(error ?? `HTTP ${httpStatus}${hint}`) };
  }
  if (data.resultType === 'scalar' || data.resultType === 'string') {
    const detail = `the query returns a ${data.resultType}, which is never empty. Write one that returns series only while something is wrong, such as up == 0`;
    return { state: 'unreachable', detail };
  }
  const names = new Set(
    data.result.map((series) => {
      const { metric } = seriesSchema.parse(series);
      return metric.alertname ?? metric.__name__ ?? 'a result';
    }),
  );
  if (names.size > 0) return { state: 'closed', detail: oneLine(shortList([...names]), 200) };
  // Those that begin so are remarks on the query. The others say that a store did not answer.
  const gap = warnings?.find((warning) => !warning.startsWith('PromQL ')) ?? (isPartial && 'a store did not answer');
  return gap ? { state: 'partial', detail: oneLine(gap, 200) } : { state: 'open' };
}
