import { proxyActivities } from '@temporalio/workflow';

export const callStep = (taskQueue, step, input) =>
  proxyActivities({ taskQueue, startToCloseTimeout: '1m', retry: { maximumAttempts: 1 } })
    [step](input)
    .then(
      () => 'done',
      (error) => `refused: ${error.cause.message}`,
    );
