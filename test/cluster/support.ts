import { afterAll, afterEach, beforeAll, expect, jest } from '@jest/globals';
import { RealCluster } from '../../lab/cluster/cluster.js';
import { Scene } from '../support.js';

/** Short waits, but none that a slow machine could run into by accident. */
export const BRISK = {
  updates: { checkInterval: '2s' },
  rollout: { canary: { soak: '1s' }, retryBackoff: '1h' },
};

class ClusterScene extends Scene {
  patienceMs = 300_000;

  get nodes() {
    return [...this.lab.machines.values()];
  }

  /** Installs that edition by its README, shortens the waits, and returns once the agents have reported. */
  async install(edition) {
    await this.lab.install(edition);
    await this.lab.upgrade(BRISK, edition);
    await this.upToDate();
  }

  upToDate() {
    return this.until('every node to be up to date', () =>
      this.nodes.every((node) => this.status(node).phase === 'UpToDate'),
    );
  }

  nodeOf(pod) {
    return this.lab.machines.get(pod.spec.nodeName);
  }

  /** One that does not have to wait for the others. */
  get nodeWithoutTemporal() {
    return this.nodes.find((node) => node !== this.nodeOf(this.lab.ownPods('temporal')[0]));
  }

  /** Each node's reboots and cordons so far. An attempt that was given up shows as a cordon too many. */
  disruptions() {
    return this.nodes.map((node) => ({ reboots: node.reboots, cordons: this.cordonsOf(node).length }));
  }

  temporal(args) {
    return this.lab.shell(`kubectl -n gantry exec deploy/gantry-ui -- temporal ${args}`);
  }
}

/** One cluster for the tests around this call, which run in order. After each, the observer must have nothing to report. */
export function useCluster(nodeCount) {
  const scene = new ClusterScene();
  jest.setTimeout(900_000);
  beforeAll(async () => {
    scene.lab = await RealCluster.start(nodeCount);
  });
  afterEach(async () => {
    const verdict = await scene.lab.observer.verdict();
    expect(verdict.length > 0 ? [...verdict, scene.lab.describe()] : []).toEqual([]);
  });
  afterAll(() => scene.lab?.stop());
  return scene;
}
