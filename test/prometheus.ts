/** A real Prometheus that scrapes the lab's workers, with the chart's alerts. */
import { writeFileSync } from 'node:fs';
import { freePort } from '../lab/support/processes.js';
import { ROOT, toolPath } from '../lab/support/tools.js';

export async function scrapeWorkers({ supervisor, gantry }) {
  const address = `127.0.0.1:${await freePort()}`;
  const targets = gantry.of('worker').map(({ sandbox }) => `127.0.0.1:${sandbox.port}`);
  const config = {
    global: { scrape_interval: '500ms', evaluation_interval: '500ms' },
    rule_files: [`${ROOT}/helm/alerts.yaml`],
    scrape_configs: [{ job_name: 'gantry', static_configs: [{ targets }] }],
  };
  writeFileSync(supervisor.path('prometheus.json'), JSON.stringify(config));
  const args = [
    `--config.file=${supervisor.path('prometheus.json')}`,
    `--storage.tsdb.path=${supervisor.path('tsdb')}`,
    `--web.listen-address=${address}`,
  ];
  const daemon = supervisor.daemon('prometheus', { command: toolPath('prometheus', 'checks'), args }).start();
  const ask = async (path, query = {}) => {
    const { data, error } = await (
      await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(query)}`)
    ).json();
    if (error) throw new Error(error);
    return data;
  };
  return { ask, alerts: async () => (await ask('alerts')).alerts, stop: () => daemon.stop() };
}
