import { expect, test } from '@jest/globals';
import { EvictionDryRun } from '../worker/eviction-dry-run.js';
import { KubeError } from '../kube/client.js';
import { memoryFleet, planned } from './memory.js';

const status = (code, message) => new KubeError(code, JSON.stringify({ message }));
const DENIAL = status(403, "ValidatingAdmissionPolicy 'keep' denied request");

/** A node with one pod. `probe` dry-runs its eviction, which ends in this error. */
async function nodeWithPod() {
  const { fleet, worker } = await memoryFleet(['a']);
  fleet.addPod('web', 'a');
  const probe = async (error) => {
    const { nodes } = await planned(worker);
    worker.client.before = (_method, path) => (path.endsWith('/eviction') ? Promise.reject(error) : undefined);
    const confirmed = await new EvictionDryRun(worker).confirms(nodes);
    const { drainRefusal, refusedBy } = fleet.shadow('a').status;
    return { confirmed, drainRefusal, refusedBy };
  };
  return probe;
}

const NO_ANSWERS = [
  ['a reset', new Error('read ECONNRESET')],
  ['a webhook that is down', status(500, 'Internal error occurred: failed calling webhook "guard"')],
  ['an outage', status(503, 'the server is currently unable to handle the request')],
  ['a timeout', status(504, 'Timeout: request did not complete within the allotted timeout')],
  ['a throttle', status(429, 'Too many requests, please try again later.')],
];

test.each(NO_ANSWERS)('%s in a dry run refuses nothing, and the plan stands', async (_name, error) => {
  const probe = await nodeWithPod();
  expect(await probe(error)).toEqual({ confirmed: true });
});

test.each(NO_ANSWERS)(
  "%s in a dry run leaves a policy's refusal in place until an answer comes",
  async (_name, error) => {
    const probe = await nodeWithPod();
    const refused = await probe(DENIAL);
    expect(refused).toMatchObject({ confirmed: false, refusedBy: { 'uid-web': 'policy' } });
    expect(await probe(error)).toEqual({ ...refused, confirmed: true });
    expect(await probe(status(404, 'pods "web" not found'))).toEqual({ confirmed: false });
  },
);
