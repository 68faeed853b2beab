/** The notifications that the webhook has yet to take. They wait in the fleet state, so that no restart loses one. */
import { z } from 'zod';
import { REASONS, type Reason } from './reasons.js';

const reason = z.enum(Object.keys(REASONS) as Reason[]).optional();

const noticeSchema = z.object({
  event: z.enum([
    'RolloutStarted',
    'RolloutFinished',
    'RolloutHalted',
    'RollbackStarted',
    'RollbackRefused',
    'FleetPaused',
    'FleetResumed',
    'ApprovalNeeded',
    'NodesOverdue',
    'RebootStopped',
    'StateLost',
    'NodeNeedsAttention',
  ]),
  text: z.string(),
  node: z.string().optional(),
  /** Instead of `node`, when the notice stands for several. */
  nodes: z.array(z.string()).optional(),
  reason,
  version: z.string().optional(),
  pool: z.string().optional(),
  /** The nodes that a rollout has left behind. */
  left: z.array(z.object({ node: z.string(), reason })).optional(),
});

export const letterSchema = z.object({
  /** By this a receiver can tell that it has had the notice before. */
  id: z.string(),
  at: z.iso.datetime(),
  /** Until then it waits for other nodes with its reason. */
  dueAt: z.iso.datetime(),
  notice: noticeSchema,
  /** The nodes that it stands for, with `notice` as their example. */
  folded: z.object({ count: z.number(), nodes: z.array(z.string()) }).optional(),
});

export type Notice = z.infer<typeof noticeSchema>;
export type Letter = z.infer<typeof letterSchema>;
