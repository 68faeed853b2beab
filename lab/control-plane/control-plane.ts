/** Real etcd, kube-apiserver, kube-controller-manager and kube-scheduler, on loopback or on the real cluster's bridge. */
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { issueCertificate } from '../../apiserver/issue.js';
import type { Certificate } from '../../domain/model/certificates.js';
import { DAY } from '../../domain/lib/time.js';
import { KubeClient } from '../../kube/client.js';
import { kubeConfigAccess, loadKubeConfig } from '../../kube/kubeconfig.js';
import { freePort, type Daemon, type Supervisor } from '../support/processes.js';
import { toolPath } from '../support/tools.js';
import { eventually } from '../support/wait.js';

const flags = (values: Record<string, string | number | boolean>): string[] =>
  Object.entries(values).map(([name, value]) => `--${name}=${value}`);

/** What Gantry's accounts ask, and every eviction. The observer and the benchmark read it. */
const auditPolicy = (namespace: string): object => ({
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived', 'ResponseStarted'],
  rules: [
    { level: 'Metadata', userGroups: [`system:serviceaccounts:${namespace}`] },
    { level: 'Metadata', resources: [{ group: '', resources: ['pods/eviction'] }] },
  ],
});

/** Where real kubelets reach the control plane, and their names. */
export interface RealNodes {
  address: string;
  names: string[];
}

/** The others look after things that only real kubelets have, and would cost the lab time. */
const LAB_CONTROLLERS =
  'deployment,replicaset,daemonset,statefulset,job,ttl-after-finished,disruption,garbagecollector,namespace,serviceaccount,nodelifecycle,taint-eviction-controller,podgc,persistentvolume-binder,pvc-protection,pv-protection';

export class ControlPlane {
  readonly kubeconfig: string;
  readonly admin: KubeClient;
  readonly apiserver: Daemon;
  readonly controllers: Daemon[] = [];
  private readonly address: string;
  private readonly tokens: Map<string, string>;

  private constructor(
    private readonly supervisor: Supervisor,
    readonly port: number,
    /** The lab's other TLS servers use it too. */
    readonly certificate: Certificate,
    readonly etcd: Daemon,
    etcdUrl: string,
    namespace: string,
    private readonly realNodes?: RealNodes,
  ) {
    this.address = realNodes?.address ?? '127.0.0.1';
    const groups = new Map([
      ['lab-admin', 'system:masters'],
      ['system:kube-proxy', 'system:authenticated'],
      ...(realNodes?.names ?? []).map((name) => [`system:node:${name}`, 'system:nodes'] as const),
    ]);
    this.tokens = new Map([...groups.keys()].map((user) => [user, randomUUID()]));
    const users = [...groups].map(([user, group]) => `${this.tokens.get(user)},${user},${user},${group}\n`);
    const file = (name: string, text: string): string => {
      writeFileSync(supervisor.path(name), text, { mode: 0o600 });
      return supervisor.path(name);
    };
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    const signingKey = file('accounts.key', privateKey.export({ type: 'sec1', format: 'pem' }).toString());
    this.kubeconfig = file('kubeconfig', this.kubeconfigFor('lab-admin'));
    this.admin = new KubeClient(kubeConfigAccess(loadKubeConfig(this.kubeconfig)));
    const args = flags({
      'etcd-servers': etcdUrl,
      'bind-address': this.address,
      'advertise-address': this.address,
      'endpoint-reconciler-type': realNodes ? 'lease' : 'none',
      'secure-port': port,
      'tls-cert-file': file('serving.crt', certificate.cert),
      'tls-private-key-file': file('serving.key', certificate.key),
      'token-auth-file': file('tokens.csv', users.join('')),
      'authorization-mode': realNodes ? 'Node,RBAC' : 'RBAC',
      'enable-admission-plugins': 'OwnerReferencesPermissionEnforcement',
      'service-account-issuer': 'https://kubernetes.default.svc',
      'service-account-key-file': signingKey,
      'service-account-signing-key-file': signingKey,
      'service-cluster-ip-range': '10.96.0.0/24',
      'kubelet-preferred-address-types': 'InternalIP',
      'audit-policy-file': file('audit-policy.json', JSON.stringify(auditPolicy(namespace))),
      'audit-log-path': supervisor.logPath('audit'),
      'audit-log-maxsize': 4096,
    });
    this.apiserver = supervisor.daemon('kube-apiserver', {
      command: toolPath('kube-apiserver'),
      args,
      env: { GOGC: '300' },
    });
  }

  static async start(
    supervisor: Supervisor,
    namespace: string,
    { realNodes, etcdProgram = toolPath('etcd') }: { realNodes?: RealNodes; etcdProgram?: string },
  ): Promise<ControlPlane> {
    const [clientUrl, peerUrl] = [`http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
    const args = flags({
      'data-dir': supervisor.path('etcd'),
      'listen-client-urls': clientUrl,
      'advertise-client-urls': clientUrl,
      'listen-peer-urls': peerUrl,
      'initial-advertise-peer-urls': peerUrl,
      'initial-cluster': `default=${peerUrl}`,
      'unsafe-no-fsync': true,
    });
    const etcd = supervisor
      .daemon('etcd', {
        command: etcdProgram,
        args,
        env: { GOGC: '300', ...(process.arch === 'arm64' && { ETCD_UNSUPPORTED_ARCH: 'arm64' }) },
      })
      .start();
    const certificate = await issueCertificate(realNodes ? [realNodes.address, '10.96.0.1'] : ['127.0.0.1'], 30 * DAY);
    const plane = new ControlPlane(supervisor, await freePort(), certificate, etcd, clientUrl, namespace, realNodes);
    await plane.startApiserver();
    return plane;
  }

  async startApiserver(): Promise<void> {
    this.apiserver.start();
    await eventually('kube-apiserver', async () => (await this.admin.open('GET', '/readyz', {})).resume(), 90_000, 200);
    // After a few outages their informers back off for up to a minute, which would spill into later runs.
    for (const controller of this.controllers) await controller.stop().then(() => controller.start());
  }

  /** Replaces any that run. */
  async startControllers(
    nodeGraceSeconds: number,
    controllers = this.realNodes ? '*' : LAB_CONTROLLERS,
  ): Promise<void> {
    await Promise.all(this.controllers.splice(0).map((controller) => controller.stop()));
    const shared = {
      kubeconfig: this.kubeconfig,
      'leader-elect': false,
      'secure-port': 0,
      'kube-api-qps': 500,
      'kube-api-burst': 1000,
    };
    const own = {
      controllers,
      'root-ca-file': this.supervisor.path('serving.crt'),
      'node-monitor-grace-period': `${nodeGraceSeconds}s`,
      'flex-volume-plugin-dir': this.supervisor.path('flex'),
    };
    for (const [name, args] of [
      ['kube-controller-manager', { ...shared, ...own }],
      ['kube-scheduler', shared],
    ] as const) {
      const launch = { command: toolPath(name), args: flags(args), env: { GOGC: '300' } };
      this.controllers.push(this.supervisor.daemon(name, launch).start());
    }
  }

  kubeconfigFor(user: string): string {
    const cluster = {
      server: `https://${this.address}:${this.port}`,
      'certificate-authority-data': Buffer.from(this.certificate.cert).toString('base64'),
    };
    return JSON.stringify({
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': 'lab',
      clusters: [{ name: 'lab', cluster }],
      users: [{ name: 'lab', user: { token: this.tokens.get(user) } }],
      contexts: [{ name: 'lab', context: { cluster: 'lab', user: 'lab' } }],
    });
  }
}
