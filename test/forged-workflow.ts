import { proxyActivities } from '@temporalio/workflow';

const activities = proxyActivities({ taskQueue: 'gantry', startToCloseTimeout: '1m', retry: { maximumAttempts: 1 } });

export const callStep = (step, input) =>
  activities[step](input).then(
    () => 'done',
    (error) => `refused: ${error.cause.message}`,
  );
