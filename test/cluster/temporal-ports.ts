/** What an ordinary pod, in another namespace, gets from the bundled Temporal. The cluster enforces no NetworkPolicy. */
import { expect } from '@jest/globals';
import { issueAuthority, issueMutual } from '../../apiserver/issue.js';
import { DAY } from '../../domain/lib/time.js';
import { deployment } from '../../lab/machines/workloads.js';

const HANDSHAKES = `
  const [host, ports, identity] = JSON.parse(process.argv[1]);
  const outcome = (port) => new Promise((resolve) =>
    tls.connect({ host, port, rejectUnauthorized: false, ALPNProtocols: ['h2'], ...identity })
      .on('data', () => resolve('answered'))
      .on('error', ({ code }) => resolve(code))
      .setTimeout(20000, () => resolve('kept open')));
  Promise.all(ports.map(async (port) => [port, await outcome(port)])).then((all) => {
    console.log(JSON.stringify(Object.fromEntries(all)));
    process.exit();
  });`;

async function listeningPorts(lab, { name }) {
  const table = await lab.kubectl('-n', 'gantry', 'exec', name, '--', 'sh', '-c', 'cat /proc/net/tcp*');
  return [...table.matchAll(/^ *\d+: \w+:(\w+) \S+ 0A /gm)].map(([, port]) => parseInt(port, 16));
}

/** The Secret's files, decoded. */
export const temporalTls = (lab) =>
  Object.fromEntries(
    Object.entries(lab.world.secrets.get('gantry-temporal-tls')?.data ?? {}).map(([name, pem]) => [name, atob(pem)]),
  );

export async function expectTemporalClosed({ lab }) {
  const [[worker], [temporal], [ui]] = ['worker', 'temporal', 'ui'].map((component) => lab.ownPods(component));
  const idle = (name, { spec }) => ({ name, image: spec.containers.at(-1).image, command: ['sleep', 'infinity'] });
  const containers = [idle('node', worker), idle('cli', ui)];
  const stranger = deployment('stranger', 1, { spec: { containers, terminationGracePeriodSeconds: 0 } });
  await lab.deploy(stranger);
  const run = (container, ...args) =>
    lab.kubectl('-n', 'shop', 'exec', 'deploy/stranger', '-c', container, '--', ...args);
  const shakeHands = async (pod, identity, ports) => {
    const input = JSON.stringify([pod.status.podIP, ports ?? (await listeningPorts(lab, pod)), identity]);
    return JSON.parse(await run('node', 'node', '-e', HANDSHAKES, input));
  };

  const onLoopback = Object.fromEntries(
    [5432, 6933, 6934, 6935, 6939, 7233, 7234, 7235, 7239].map((port) => [port, 'ECONNREFUSED']),
  );
  const closed = (alert) => ({ ...onLoopback, 6936: expect.stringMatching(alert), 7236: expect.stringMatching(alert) });
  const forged = await issueMutual('gantry-temporal.gantry.svc', DAY, await issueAuthority(DAY));
  expect(await shakeHands(temporal, {})).toEqual(closed('ALERT_CERTIFICATE_REQUIRED'));
  expect(await shakeHands(temporal, forged)).toEqual(closed('ALERT_UNKNOWN_CA'));
  expect(await shakeHands(ui, {})).toEqual({ 8080: 'ECONNREFUSED' });
  // The certificate is all that this pod lacks.
  const { 'tls.crt': cert, 'tls.key': key } = temporalTls(lab);
  expect(await shakeHands(temporal, { cert, key }, [7236])).toEqual({ 7236: 'answered' });

  for (const port of [7233, 7236]) {
    const signal = `workflow signal -w fleet --name retry --address gantry-temporal.gantry.svc:${port}`;
    await expect(run('cli', 'temporal', ...signal.split(' '))).rejects.toThrow('failed reaching server');
  }
  await lab.remove(stranger);
}
