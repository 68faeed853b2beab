import { expect, test } from '@jest/globals';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { serve } from '../../lab/support/network.js';
import { freePort } from '../../lab/support/processes.js';
import { toolPath } from '../../lab/support/tools.js';
import { deployment, only } from '../../lab/machines/workloads.js';
import { NEW, useLab } from '../support.js';

const scene = useLab({ agents: 'shared', leaseSeconds: 20 });

test('a canary whose kubelet rejects pods is NodeUnfit and halts the release, and status and doctor say so', async () => {
  const { lab } = scene;
  const machines = await scene.fleet([{ labels: { 'gantry.bottlerocket.aws/canary': 'true' } }, {}, {}], {
    rollout: { maxConcurrent: 3, canary: { nodes: 1, soak: '1h' } },
    verify: { timeout: '2s' },
  });
  const [canary] = machines;
  canary.faults.ailment = (pod) => (pod.metadata.labels.app === 'late' ? 'rejected' : undefined);
  await scene.releaseToAll(machines);
  await scene.updated(canary);
  await lab.apply(deployment('late', 1, { spec: only(canary.name) }));
  await scene.halted(machines);
  await lab.remove(deployment('late', 1));
  expect((await scene.reports(canary, 'NodeUnfit')).message).toContain('was rejected with UnexpectedAdmissionError');
  const [status, doctor] = await Promise.all([lab.cli('status', '--exit-code'), lab.cli('doctor')]);
  expect([status.code > 0, doctor.code > 0]).toEqual([true, true]);
  expect(doctor.stdout).toMatch(new RegExp(`${NEW} is halted: shop/late.* on ${canary.name}`));
});

test("the operator's Prometheus query gates the start and the end of an update", async () => {
  const { lab } = scene;
  let errors = 1;
  const exporter = await serve(
    createServer((_request, response) => response.end(`shop_errors ${errors}\n`)),
    lab.signal,
  );
  const address = `127.0.0.1:${await freePort()}`;
  const scrape = {
    global: { scrape_interval: '200ms' },
    scrape_configs: [{ job_name: 'shop', static_configs: [{ targets: [`127.0.0.1:${exporter.port}`] }] }],
  };
  writeFileSync(lab.supervisor.path('prometheus.json'), JSON.stringify(scrape));
  const args = [
    `--config.file=${lab.supervisor.path('prometheus.json')}`,
    `--storage.tsdb.path=${lab.supervisor.path('tsdb')}`,
    `--web.listen-address=${address}`,
  ];
  const prometheus = lab.supervisor.daemon('prometheus', { command: toolPath('prometheus', 'checks'), args });

  const gate = { url: `http://${address}`, query: 'shop_errors > 0 or absent(shop_errors)' };
  const [machine] = await scene.fleet(1, { rollout: { gate } });
  const seen = (value) =>
    scene.until(
      'the scrape',
      async () =>
        (await (await fetch(`${gate.url}/api/v1/query?query=shop_errors`)).json()).data.result[0].value[1] ===
        `${value}`,
    );
  scene.release();
  expect((await scene.reports(machine, 'GateUnreachable')).message).toContain('ECONNREFUSED');
  prometheus.start();
  await scene.reports(machine, 'GateClosed');
  expect(lab.observer.cordons).toEqual([]);

  machine.faults.before = async (step) => void (step === 'boot' && (await seen((errors = 2))));
  errors = 0;
  await scene.until('the wait after the reboot', async () =>
    (await scene.workflow('describe', machine)).includes('Waiting for rollout.gate'),
  );
  expect(scene.hold(machine).step).toBe('Verifying');
  errors = 0;
  await scene.updated(machine);
  await prometheus.stop();
});
