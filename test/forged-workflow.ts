import { proxyActivities } from '@temporalio/workflow';

export function callStep(taskQueue, step, input) {
  const steps = proxyActivities({ taskQueue, startToCloseTimeout: '1m', retry: { maximumAttempts: 1 } });
  return steps[step](input).then(
    () => 'done',
    (error) => `refused: ${error.cause.message}`,
  );
}
