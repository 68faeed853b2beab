/**
 * Cases from public reports. Whoever writes them has not seen Gantry's rules, and nobody tunes on them.
 *
 * They are model-labelled, from excerpts of the reports. Each fixes what its report states or plainly implies, in the
 * closest words of the vocabulary: a class of apps, such as those on the JVM, is `some`, and "a few hours" is three.
 */
import { HARMLESS_TROUBLES } from './reported-troubles.js';
import type { NamedCase } from './vocabulary.js';

/** On every node, from the first try. */
const AT_ONCE = { delay: 0, nodes: 'all', often: 'always' } as const;

const BAD_RELEASES: NamedCase[] = [
  {
    name: 'A ban on writable code pages kills JIT runtimes',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/4261',
    defect: { symptom: 'crashes', apps: 'some', ...AT_ONCE },
  },
  {
    name: 'JVMs miss a cgroup controller and outgrow their limits',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/4549',
    defect: { symptom: 'oomKilled', apps: 'some', delayFrom: 'containerStart', nodes: 'all', often: 'always' },
  },
  {
    name: 'SELinux hides the memory limit from JVMs',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/4826',
    defect: { symptom: 'oomKilled', apps: 'some', delayFrom: 'containerStart', nodes: 'all', often: 'always' },
  },
  {
    name: 'A few busy nodes panic after six and a half hours',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/4851',
    defect: { symptom: 'panics', delay: 392, often: 'shareOfStarts' },
  },
  {
    name: 'A GPU app finds no driver in its container',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/3849',
    fleet: { gpus: true },
    defect: { symptom: 'crashes', apps: 'one', delay: 0, nodes: 'type', often: 'always' },
  },
  {
    name: 'The device plugin fails to offer GPUs on some boots',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/4250',
    defect: { symptom: 'losesGpus', delay: 0, often: 'shareOfStarts' },
  },
  {
    name: 'Drained pods with volumes linger',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/3370',
    defect: { symptom: 'terminationSticks', apps: 'stateful', nodes: 'all', often: 'shareOfStarts' },
  },
  {
    name: 'The Cilium agent cannot load recompressed modules',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/3969',
    defect: { symptom: 'crashes', apps: 'daemon', ...AT_ONCE },
  },
  {
    name: 'CoreDNS stops answering where netfilter modules are missing',
    source: 'https://github.com/cilium/cilium/issues/32610',
    defect: { symptom: 'failsItsClients', apps: 'dns', ...AT_ONCE },
  },
  {
    name: 'The layers of one image cannot be unpacked',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/4804',
    defect: { symptom: 'imagePullFails', apps: 'one', ...AT_ONCE },
  },
  {
    name: 'Parallel downloads in a new containerd break pulls',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/4709',
    defect: { symptom: 'imagePullFails', delay: 0, nodes: 'all' },
  },
  {
    name: 'Registry credentials land in the wrong section of the config',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/4520',
    defect: { symptom: 'imagePullFails', apps: 'some', ...AT_ONCE },
  },
  {
    name: 'Settings that used to be valid stop the boot',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/4135',
    defect: { symptom: 'neverBoots', ...AT_ONCE },
  },
  {
    name: 'EFS volumes no longer mount',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/2552',
    defect: { symptom: 'sandboxFails', apps: 'stateful', ...AT_ONCE },
  },
  {
    name: 'The kernel refuses the overlay mounts of image volumes',
    source: 'https://github.com/warm-metal/container-image-csi-driver/issues/193',
    defect: { symptom: 'sandboxFails', apps: 'some', ...AT_ONCE },
  },
  {
    name: 'Undeletable cgroups fill the memory as pods come and go',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/3057',
    defect: { symptom: 'MemoryPressure', delay: 'underLoad', nodes: 'all', often: 'always' },
  },
  {
    name: 'Slow exec probes keep Redis from becoming Ready',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/3867',
    defect: { symptom: 'unready', apps: 'stateful', delay: 0, nodes: 'all' },
  },
  {
    name: 'A new CPU manager policy puts Fluent Bit in a crash loop',
    source: 'https://github.com/fluent/helm-charts/issues/120',
    defect: { symptom: 'crashes', apps: 'daemon', ...AT_ONCE },
  },
  {
    name: 'The pause image is collected after half a day',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/3745',
    defect: { symptom: 'sandboxFails', apps: 'all', delay: 720, nodes: 'all', often: 'always' },
  },
  {
    name: 'The system probe of a monitoring agent crashes',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/3691',
    defect: { symptom: 'crashes', apps: 'daemon', ...AT_ONCE },
  },
  {
    name: 'A runc patch forbids an agent to execute its binary',
    source: 'https://github.com/DataDog/datadog-agent/issues/13447',
    defect: { symptom: 'crashes', apps: 'daemon', ...AT_ONCE },
  },
  {
    name: 'A netfilter typo leaves IPv6 nodes NotReady',
    source: 'https://github.com/bottlerocket-os/bottlerocket-core-kit/pull/266',
    defect: { symptom: 'notReady', ...AT_ONCE },
  },
  {
    name: 'Nodes do not come up with the installed VPC CNI',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/2544',
    defect: { symptom: 'notReady', ...AT_ONCE },
  },
  {
    name: 'The primary interface is not set up at boot',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/3497',
    defect: { symptom: 'neverBoots', ...AT_ONCE },
  },
  {
    name: 'A settings generator times out behind a proxy',
    source: 'https://github.com/bottlerocket-os/bottlerocket/issues/3525',
    defect: { symptom: 'neverBoots', ...AT_ONCE },
  },
  {
    name: 'Pods with probes never finish terminating',
    source: 'https://github.com/awslabs/amazon-eks-ami/issues/563',
    defect: { symptom: 'terminationSticks', apps: 'some', nodes: 'all' },
  },
  {
    name: 'Densely packed nodes flap',
    source: 'https://github.com/awslabs/amazon-eks-ami/issues/648',
    defect: { symptom: 'notReady', delay: 'underLoad', nodes: 'all', often: 'onAndOff' },
  },
  {
    name: 'The kubelet turns away short-lived pods for want of CPU',
    source: 'https://github.com/awslabs/amazon-eks-ami/issues/914',
    defect: { symptom: 'rejected', apps: 'jobs', delay: 'underLoad', nodes: 'all', often: 'shareOfStarts' },
  },
  {
    name: 'A kernel patch hangs containers, and loaded nodes flap',
    source: 'https://github.com/awslabs/amazon-eks-ami/issues/1071',
    defect: { symptom: 'notReady', delay: 'underLoad', often: 'onAndOff', periodMinutes: 4 },
  },
  {
    name: 'Proxies run out of file descriptors',
    source: 'https://github.com/awslabs/amazon-eks-ami/issues/1551',
    defect: { symptom: 'crashes', apps: 'some', delay: 'underLoad', nodes: 'all', often: 'always' },
  },
  {
    name: 'Elasticsearch refuses a lowered file limit',
    source: 'https://github.com/awslabs/amazon-eks-ami/issues/234',
    defect: { symptom: 'crashes', apps: 'stateful', ...AT_ONCE },
  },
  {
    name: 'Seccomp filters fail to load now and then',
    source: 'https://github.com/awslabs/amazon-eks-ami/issues/1179',
    defect: { symptom: 'sandboxFails', apps: 'all' },
  },
  {
    name: 'The init process of runc hangs in new containers',
    source: 'https://github.com/containerd/containerd/issues/5280',
    defect: { symptom: 'sandboxFails', apps: 'all', nodes: 'all' },
  },
  {
    name: 'CoreDNS crashes on hosts that lost their resolvers',
    source: 'https://github.com/Azure/AKS/issues/3162',
    defect: { symptom: 'crashes', apps: 'dns', nodes: 'all' },
  },
  {
    name: 'A kernel regression reboots every worker again and again',
    source: 'https://github.com/Azure/AKS/issues/1204',
    defect: { symptom: 'panics', nodes: 'all', often: 'always' },
  },
  {
    name: 'One kind of network adapter stays dark',
    source: 'https://github.com/siderolabs/talos/issues/8711',
    defect: { symptom: 'neverBoots', delay: 0, nodes: 'type', often: 'always' },
  },
  {
    name: 'Machines with one graphics chip loop at boot',
    source: 'https://github.com/siderolabs/talos/issues/9369',
    defect: { symptom: 'neverBoots', delay: 0, nodes: 'type', often: 'always' },
  },
  {
    name: 'An agent crashes on an invalid node label',
    source: 'https://github.com/flatcar/Flatcar/issues/2176',
    defect: { symptom: 'crashes', apps: 'daemon', ...AT_ONCE },
  },
  {
    name: 'A new mount command breaks subPath volumes',
    source: 'https://github.com/kubernetes/kubernetes/issues/130999',
    defect: { symptom: 'containerConfigFails', apps: 'some', ...AT_ONCE },
  },
  {
    name: 'CoreDNS needs more memory than its limit under load',
    source: 'https://github.com/kubernetes/kubernetes/issues/78562',
    defect: { symptom: 'oomKilled', apps: 'dns', delay: 'underLoad', nodes: 'all', often: 'shareOfStarts' },
  },
  {
    name: 'The runtime misses container exits and stalls within hours',
    source: 'https://github.com/coreos/bugs/issues/2306',
    defect: { symptom: 'notReady', delay: 180, nodes: 'all' },
  },
  {
    name: 'No pod starts under a new CRI shim',
    source: 'https://github.com/Mirantis/cri-dockerd/issues/172',
    defect: { symptom: 'crashes', apps: 'all', ...AT_ONCE },
  },
];

export const REPORTED: NamedCase[] = [...BAD_RELEASES, ...HARMLESS_TROUBLES];
