import semver from 'semver';
import { z } from 'zod';
import { MAX_LISTED_RELEASES, RESULT_STATES, type Report } from './index.js';
import { oneLine } from '../lib/text.js';

const token = z.string().regex(/^[\w.+-]{1,128}$/, 'expected 1 to 128 letters, digits or ._+-');
const version = token.refine((text) => /^\d/.test(text) && semver.valid(text), 'expected a version such as 1.31.0');
const hostText = z.string().transform((text) => oneLine(text));

const reportSchema = z.object({
  host: z.object({
    bootId: token,
    version,
    variant: token,
    arch: token,
    versionLock: token.optional(),
    ignoreWaves: z.boolean().optional(),
    check: z.object({ ok: z.boolean(), error: hostText.optional() }).optional(),
    available: z.array(version).max(MAX_LISTED_RELEASES),
    chosen: version.optional(),
    staged: version.optional(),
    armed: z.boolean(),
    checkIntervalMs: z.number().positive().optional(),
    agentVersion: z.number().optional(),
  }),
  result: z.object({ id: token, state: z.enum(RESULT_STATES), error: hostText.optional() }).optional(),
});

/** Checks an agent's report. Fields that a newer agent added are dropped. */
export function parseReport(body: unknown): { report: Report } | { problem: string } {
  const parsed = reportSchema.safeParse(body);
  if (parsed.success) return { report: parsed.data };
  const [issue] = parsed.error.issues;
  return { problem: `${issue?.path.join('.') || 'body'}: ${issue?.message}` };
}
