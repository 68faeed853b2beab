import { expect, test } from '@jest/globals';
import { MINUTE } from '../../domain/lib/time.js';
import { podView } from '../../kube/views.js';
import { KubeApiserver } from '../memory/kube-apiserver.js';
import { seededRandom } from '../support/random.js';
import { populate } from './churn.js';
import { SimulatedCluster } from './cluster.js';
import { Mirror } from './mirror.js';

/** The simulation has no ids, and does not say why a container waits. */
const withoutIds = (view) => ({ ...view, uid: '', resourceVersion: '', labels: {}, waiting: undefined });

test('Gantry reads every pod as the simulation has it, through crashes, a reboot, rejections and a lack of room', () => {
  const cluster = new SimulatedCluster(seededRandom(1));
  populate(cluster, { gpus: true });
  const api = new KubeApiserver(() => cluster.now);
  const mirror = new Mirror(cluster, api);
  const [rebooted, rejecting] = cluster.machines;
  const ailments = { web: 30_000, db: 'unready' };
  cluster.apps.find(({ needsGpu }) => needsGpu).replicas *= 3;
  cluster.ailment = ({ app }, machine) =>
    machine === rejecting && app.name === 'logs' ? 'rejected' : ailments[app.name];
  for (let ticks = 0; ticks < 40; ticks++) {
    if (ticks === 20) cluster.powerOff(rebooted, 2 * MINUTE);
    cluster.tick();
    mirror.update();
    expect(api.all('pods').map(podView).map(withoutIds)).toEqual(cluster.pods.map(({ view }) => withoutIds(view)));
  }
});
