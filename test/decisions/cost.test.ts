/** Counts the work of a rollout on a cluster that looks like production. Nothing here is timed. */
import { afterEach, expect, test } from '@jest/globals';
import { Store } from '../../domain/lib/store.js';
import { MINUTE } from '../../domain/lib/time.js';
import { besidesEvictions } from '../../lab/bench/measure.js';
import { setTimeout as sleep } from '../../lab/memory/timers.js';
import { productionRollout } from '../../lab/production/rollout.js';

/** The planner then rests as it does for a large fleet. */
const costlyPlans = () => ({ user: 400_000, system: 0 });
const VALUES = { rollout: { maxConcurrent: '9%', canary: { nodes: 0 } } };

const restores = [];
afterEach(() => restores.splice(0).forEach((restore) => restore()));

function countCalls(method, amountOf) {
  const [original, counted] = [Store.prototype[method], { total: 0 }];
  Store.prototype[method] = function (...args) {
    const result = original.apply(this, args);
    counted.total += amountOf(result);
    return result;
  };
  restores.push(() => (Store.prototype[method] = original));
  return counted;
}

/** A pass copies four stores. */
const countPasses = () => countCalls('copy', () => 1 / 4);

async function work(nodes) {
  const passes = countPasses();
  const visits = [countCalls('get', () => 1), ...['find', 'all'].map((name) => countCalls(name, (all) => all.length))];
  const cost = await productionRollout(nodes, { values: VALUES, cpuUsage: costlyPlans });
  restores.splice(0).forEach((restore) => restore());
  return { ...cost, passes: passes.total, visited: visits.reduce((sum, { total }) => sum + total, 0) / nodes };
}

test('a node of a fleet three times as large takes no more requests, passes or visits to objects', async () => {
  const [small, large] = [await work(36), await work(108)];
  expect([small.problems, large.problems, large.attempts]).toEqual([[], [], 108]);
  expect(besidesEvictions(large.requests)).toBeLessThan(besidesEvictions(small.requests) * 1.05);
  expect(besidesEvictions(large.requests)).toBeLessThan(56);
  expect(large.passes).toBeLessThan(small.passes * 1.2);
  expect(large.visited).toBeLessThan(small.visited * 1.2);
});

test('a large fleet in which only pods and heartbeats change is planned three times a minute, and keeps its planner', async () => {
  const passes = countPasses();
  const counts = {};
  const meanwhile = async (cluster) => {
    await sleep(2 * MINUTE);
    cluster.requests.clear();
    const before = passes.total;
    await sleep(10 * MINUTE);
    Object.assign(counts, { passes: passes.total - before, requests: [...cluster.requests.keys()] });
  };
  await productionRollout(30, { values: { updates: { deny: ['1.10.0'] } }, cpuUsage: costlyPlans, meanwhile });
  expect(counts).toEqual({ passes: 30, requests: ['PATCH leases'] });
});
