import { proxyActivities } from '@temporalio/workflow';

const activities = proxyActivities({ taskQueue: 'gantry', startToCloseTimeout: '1m', retry: { maximumAttempts: 1 } });

export async function callSteps(steps, input) {
  const outcomes = {};
  for (const step of steps) {
    outcomes[step] = await activities[step](input).then(
      () => 'done',
      (error) => `refused: ${error.cause.message}`,
    );
  }
  return outcomes;
}
