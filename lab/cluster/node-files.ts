/** What a node is configured with at each boot. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ControlPlane } from '../control-plane/control-plane.js';
import { toolPath } from '../support/tools.js';
import { DNS, nodeName, POD_RANGE, podRange } from './addresses.js';
import { BASE_SPEC } from './image-store.js';
import { SUPPORT_IMAGES } from './images.js';
import { IMAGE_STORE } from './places.js';

const BOOT_ID = '/proc/sys/kernel/random/boot_id';

/** Below /proc/sys, as the kubelet insists on finding them. */
export const sysctlFiles = (bootId: string): Record<string, string> => ({
  'vm/overcommit_memory': '1',
  'vm/panic_on_oom': '0',
  'kernel/panic': '10',
  'kernel/panic_on_oops': '1',
  'kernel/keys/root_maxkeys': '1000000',
  'kernel/keys/root_maxbytes': '25000000',
  'kernel/random/boot_id': bootId,
});

/** Root may lack CAP_SYS_RESOURCE, so nothing raises a limit or lowers an OOM score. */
const containerd = (): string => `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${SUPPORT_IMAGES.pause}"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
disable_apparmor = true
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "/etc/containerd/${BASE_SPEC}"
options.BinaryName = "${toolPath('crun', 'cluster')}"`;

/** A container mounts its own /proc, and would read the real machine's boot id there. */
function containerSpec(): object {
  const spec = JSON.parse(readFileSync(join(IMAGE_STORE, BASE_SPEC), 'utf8')) as { process: object; mounts: object[] };
  const bootId = { destination: BOOT_ID, source: BOOT_ID, type: 'bind', options: ['bind', 'ro'] };
  return { ...spec, process: { ...spec.process, rlimits: [] }, mounts: [...spec.mounts, bootId] };
}

/** Every timing is the default, since those are what the lab's own kubelet gets wrong. */
const KUBELET = {
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
  authorization: { mode: 'AlwaysAllow' },
  clusterDNS: [DNS],
  clusterDomain: 'cluster.local',
  cgroupDriver: 'cgroupfs',
  oomScoreAdj: 0,
  maxOpenFiles: 20_000,
  failSwapOn: false,
  // The disk is the real machine's, however full.
  evictionHard: { 'nodefs.available': '0%', 'imagefs.available': '0%' },
  imageGCHighThresholdPercent: 100,
};

/** The zeros keep it from writing machine-wide settings. */
const KUBE_PROXY = {
  apiVersion: 'kubeproxy.config.k8s.io/v1alpha1',
  kind: 'KubeProxyConfiguration',
  clientConnection: { kubeconfig: '/etc/kubernetes/kube-proxy.kubeconfig' },
  clusterCIDR: POD_RANGE,
  conntrack: { maxPerCore: 0, tcpEstablishedTimeout: '0s', tcpCloseWaitTimeout: '0s' },
  oomScoreAdj: 0,
};

const podNetwork = (number: number): object => ({
  cniVersion: '1.0.0',
  name: 'pods',
  plugins: [
    {
      type: 'bridge',
      isDefaultGateway: true,
      hairpinMode: true,
      ipam: { type: 'host-local', subnet: podRange(number), dataDir: '/run/cni-addresses' },
    },
  ],
});

export function rootFiles(number: number, plane: ControlPlane, osImage: string): Record<string, string> {
  return {
    'etc/os-release': `PRETTY_NAME="${osImage}"`,
    'etc/hosts': '127.0.0.1 localhost',
    'etc/resolv.conf': 'nameserver 127.0.0.1',
    'etc/machine-id': `${number}`.padStart(32, '0'),
    'etc/containerd/config.toml': containerd(),
    [`etc/containerd/${BASE_SPEC}`]: JSON.stringify(containerSpec()),
    'etc/cni/net.d/pods.conflist': JSON.stringify(podNetwork(number)),
    'etc/kubernetes/kubelet.json': JSON.stringify(KUBELET),
    'etc/kubernetes/kubelet.kubeconfig': plane.kubeconfigFor(`system:node:${nodeName(number)}`),
    'etc/kubernetes/kube-proxy.json': JSON.stringify(KUBE_PROXY),
    'etc/kubernetes/kube-proxy.kubeconfig': plane.kubeconfigFor('system:kube-proxy'),
  };
}
