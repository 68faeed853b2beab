import { afterEach, beforeEach, expect } from '@jest/globals';
import { MemoryLab } from '../../lab/memory/lab.js';
import { inPool, pool, Scene } from '../support.js';

/** A new lab in memory for each test. After the test the observer must have nothing to report, and Gantry no error. */
export function useMemoryLab(options = {}) {
  const scene = new Scene();
  beforeEach(async () => {
    scene.lab = await MemoryLab.start(options, Number(process.env.GANTRY_SEED ?? 1));
  });
  afterEach(async () => {
    const { lab } = scene;
    const verdict = [...(await lab.observer.verdict()), ...lab.errors()];
    const description = lab.describe();
    await lab.stop();
    expect(verdict.length > 0 ? [...verdict, description] : []).toEqual([]);
  });
  return scene;
}

/** Two nodes in the pool kafka, of which the first to be updated has failed its afterUncordon hook. */
export async function failHook(scene) {
  const hooks = scene.lab.hooks.both('sync');
  const machines = await scene.fleet(inPool('kafka', 'k1', 'k2'), { pools: [pool('kafka', { hooks })] });
  scene.lab.hooks.answer = ({ stage }) => (stage === 'afterUncordon' ? { status: 409 } : undefined);
  scene.release();
  const failed = await scene.until('the failure', () =>
    machines.find((one) => scene.status(one).reason === 'HookFailed'),
  );
  scene.lab.hooks.answer = () => undefined;
  return { hooks, failed, other: machines.find((one) => one !== failed) };
}
