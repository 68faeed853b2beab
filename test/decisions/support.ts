import { afterEach, beforeEach, expect } from '@jest/globals';
import { MemoryLab } from '../../lab/memory/lab.js';
import { Scene } from '../support.js';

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
