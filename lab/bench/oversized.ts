/** The worker's memory when Kubernetes and Prometheus send far more than it keeps. */
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { MINUTE } from '../../domain/lib/time.js';
import { Lab } from '../testbed/lab.js';
import { serve } from '../support/network.js';
import { eventually } from '../support/wait.js';
import { expendablePod } from '../machines/workloads.js';
import { atMost, residentMiB, rollOut, type Figure } from './measure.js';

const PODS = 500;
const KB = 'x'.repeat(1000);

/** `work` is measured on a new worker, which begins by listing every pod. */
async function workerPeak(lab: Lab, name: string, work: () => Promise<unknown>): Promise<Figure> {
  const [worker] = lab.gantry.of('worker');
  await worker?.stop();
  await worker?.start();
  await lab.gantry.whenReady();
  await work();
  return atMost(`Worker peak memory: ${name}`, residentMiB(worker?.daemon?.pid, 'VmHWM'), 768, ' MiB', 0);
}

export async function* oversized(): AsyncGenerator<Figure> {
  const flood = createServer((_request, response) =>
    Readable.from(Array<string>(200).fill(KB.repeat(1000))).pipe(response),
  );
  const lab = await Lab.start();
  try {
    const machines = await lab.addMachines(5);
    const gate = { url: `http://127.0.0.1:${(await serve(flood, lab.signal)).port}`, query: 'up' };
    await lab.gantry.configure({ rollout: { gate } });
    yield await workerPeak(lab, 'a reply of 200 MB from Prometheus', () => {
      lab.repository.publish('1.10.0');
      const refused = (): boolean => machines.every((machine) => lab.status(machine).reason === 'GateUnreachable');
      return eventually('the reply to be refused', refused, MINUTE);
    });

    const containers = [{ name: 'app', image: 'app', env: [{ name: 'BULK', value: KB.repeat(300) }] }];
    const options = { annotations: { bulk: KB.repeat(200) }, spec: { containers } };
    yield await workerPeak(lab, `${PODS} pods of 500 KB arrive`, async () => {
      for (let index = 0; index < PODS; index++)
        await lab.deploy(expendablePod(`bulky-${index}`, machines[index % machines.length]?.name, options));
    });
    yield await workerPeak(lab, `${PODS} pods of 500 KB are listed and evicted`, async () => {
      await lab.gantry.configure({});
      await rollOut(lab, machines);
    });
  } finally {
    await lab.stop();
  }
}
