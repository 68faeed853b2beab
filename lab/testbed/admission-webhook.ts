/** A validating admission webhook, served by the test itself. */
import { randomUUID } from 'node:crypto';
import https from 'node:https';
import { json } from 'node:stream/consumers';
import { paths } from '../../kube/paths.js';
import type { Lab } from './lab.js';
import { serve } from '../support/network.js';
import { eventually } from '../support/wait.js';
import { WORKLOAD_NAMESPACE } from '../machines/workloads.js';

export interface Review {
  uid: string;
  name: string;
  dryRun: boolean;
}

/** Undefined allows the request. */
type Denial = { code: number; message: string } | undefined;
type Judge = (review: Review) => Denial | Promise<Denial>;

/** `fields` are added to the webhook's configuration. */
export async function serveWebhook(
  lab: Lab,
  operation: string,
  resource: string | string[],
  judge: Judge,
  fields: object = {},
): Promise<void> {
  const { cert, key } = lab.plane.certificate;
  const answer = async ({ request }: { request: Review }): Promise<string> => {
    const status = await judge(request);
    const response = { uid: request.uid, allowed: !status, status };
    return JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response });
  };
  const server = https.createServer({ cert, key }, (request, response) => {
    void json(request)
      .then((review) => answer(review as { request: Review }))
      .then((body) => response.setHeader('content-type', 'application/json').end(body));
  });
  const clientConfig = {
    url: `https://127.0.0.1:${(await serve(server, lab.signal)).port}`,
    caBundle: Buffer.from(cert).toString('base64'),
  };
  const rules = [{ apiGroups: ['*'], apiVersions: ['*'], operations: [operation], resources: [resource].flat() }];
  const webhook = { name: 'guard.example.com', clientConfig, rules, sideEffects: 'NoneOnDryRun', ...fields };
  await lab.apply({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name: 'guard' },
    webhooks: [{ ...webhook, admissionReviewVersions: ['v1'] }],
  });
}

/** Returns once the API server asks it. */
export async function guardEvictions(lab: Lab, judge: Judge, fields?: object): Promise<void> {
  const probe = `probe-${randomUUID()}`;
  let inForce = false;
  const orProbe: Judge = (review) => (review.name === probe ? void (inForce = true) : judge(review));
  await serveWebhook(lab, 'CREATE', 'pods/eviction', orProbe, fields);
  const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: probe } };
  await eventually('the webhook to be in force', async () => {
    await lab.plane.admin.create(`${paths.pods(WORKLOAD_NAMESPACE, probe)}/eviction`, body).catch(() => undefined);
    return inForce;
  });
}
