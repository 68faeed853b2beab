/**
 * Cases from public reports. Whoever writes them has not seen Gantry's rules, and nobody tunes on them.
 *
 * They are model-labelled, from excerpts of the reports. Each fixes what its report states or plainly implies, in the
 * closest words of the vocabulary.
 */
import { HARMLESS_TROUBLES } from './reported-troubles.js';
import type { NamedCase } from './vocabulary.js';

const BAD_RELEASES: NamedCase[] = [
  {
    name: 'A bare-metal node hangs at the splash screen on a cold boot after the upgrade',
    source: 'https://github.com/siderolabs/talos/issues/14146',
    defect: { symptom: 'neverBoots' },
  },
  {
    name: 'A new kernel driver panics one kind of machine at every boot',
    source: 'https://github.com/siderolabs/pkgs/issues/704',
    defect: { symptom: 'neverBoots', delay: 0, nodes: 'type', often: 'always' },
  },
  {
    name: 'The network agent cannot start on updated nodes',
    source: 'https://github.com/flatcar/Flatcar/issues/455',
    defect: { symptom: 'crashes', delay: 0, apps: 'daemon', nodes: 'all', often: 'always' },
  },
  {
    name: 'A newer systemd rewrites MAC addresses and the node cannot reach its pods',
    source: 'https://github.com/flatcar/Flatcar/issues/278',
    defect: { symptom: 'unready', delay: 0, apps: 'all', nodes: 'all' },
  },
  {
    name: 'Node ports with local traffic policy break and cut off the ingress controller',
    source: 'https://github.com/giantswarm/giantnetes-terraform/pull/532',
    defect: { symptom: 'failsItsClients', delay: 0, apps: 'server', nodes: 'all', often: 'always' },
  },
  {
    name: 'Pods often stay in Terminating with a new major containerd',
    source: 'https://github.com/siderolabs/talos/issues/9454',
    defect: { symptom: 'terminationSticks', apps: 'all', nodes: 'all', often: 'shareOfStarts' },
  },
  {
    name: 'Containers fail to finish stopping on two containerd releases',
    source: 'https://github.com/containerd/containerd/issues/2744',
    defect: { symptom: 'terminationSticks', often: 'shareOfStarts' },
  },
  {
    name: 'The 5.4 kernel of a new image brings out-of-memory kills',
    source: 'https://github.com/awslabs/amazon-eks-ami/issues/671',
    defect: { symptom: 'oomKilled' },
  },
  {
    name: 'An eBPF observability agent crash-loops on a new node image',
    source: 'https://github.com/microsoft/retina/issues/1439',
    defect: { symptom: 'crashes', delay: 0, apps: 'daemon', often: 'always' },
  },
  {
    name: 'Interrupted work on a Gluster volume crashes the upgraded node',
    source: 'https://github.com/kubernetes/kubernetes/issues/64176',
    defect: { symptom: 'panics' },
  },
  {
    name: 'The kubelet exits at once on a cgroup v1 image and the node never joins',
    source: 'https://github.com/cloudpilot-ai/karpenter-provider-gcp/issues/310',
    defect: { symptom: 'neverBoots', delay: 0, nodes: 'all', often: 'always' },
  },
  {
    name: 'Some nodes freeze for good when build pods run on the new kernel',
    source: 'https://github.com/okd-project/okd/issues/864',
    defect: { symptom: 'dies', delay: 'underLoad' },
  },
  {
    name: 'The new systemd aborts on nodes under moderate load',
    source: 'https://github.com/okd-project/okd/pull/814',
    fleet: { nodes: 12 },
    defect: { symptom: 'notReady', delay: 'underLoad', nodes: 'all', often: 'always' },
  },
  {
    name: 'An NFS kernel bug reboots every worker about every five minutes',
    source: 'https://github.com/okd-project/okd/issues/671',
    fleet: { nodes: 12 },
    defect: { symptom: 'panics', delay: 5, delayFrom: 'boot', nodes: 'all', often: 'always' },
  },
  {
    name: 'Workers crash and reboot after many hours on a newer kernel',
    source: 'https://github.com/coreos/fedora-coreos-tracker/issues/940',
    defect: { symptom: 'panics', delay: 846, delayFrom: 'boot' },
  },
  {
    name: 'No sandbox starts because the runtime binary is missing from a patch release',
    source: 'https://github.com/canonical/microk8s/issues/430',
    defect: { symptom: 'sandboxFails', delay: 0, apps: 'all', nodes: 'all', often: 'always' },
  },
  {
    name: 'The GPU device plugin finds no driver on an older GPU instance type',
    source: 'https://github.com/awslabs/amazon-eks-ami/issues/1618',
    fleet: { gpus: true, autoscaled: true },
    defect: { symptom: 'losesGpus', delay: 0, nodes: 'type', often: 'always' },
  },
  {
    name: 'Some GPU instance types load the wrong NVIDIA kernel module',
    source: 'https://github.com/awslabs/amazon-eks-ami/issues/1697',
    fleet: { gpus: true },
    defect: { symptom: 'losesGpus', delay: 0, nodes: 'type', often: 'always' },
  },
  {
    name: 'GPU nodes fail to join the cluster with a new image',
    source: 'https://github.com/eksctl-io/eksctl/issues/3446',
    fleet: { gpus: true },
    defect: { symptom: 'neverBoots', delay: 0, nodes: 'type', often: 'always' },
  },
  {
    name: "Image pulls are reset and need several tries with the release's containerd",
    source: 'https://github.com/aws/eks-anywhere/issues/10205',
    defect: { symptom: 'imagePullFails', delay: 0, apps: 'all', nodes: 'all', often: 'shareOfStarts' },
  },
  {
    name: 'A new containerd cannot pull from certain registries',
    source: 'https://github.com/kubernetes-sigs/kind/issues/3959',
    defect: { symptom: 'imagePullFails', delay: 0, apps: 'some', nodes: 'all', often: 'always' },
  },
  {
    name: 'A newer kubelet leaves pod cgroups behind and the node leaks memory',
    source: 'https://github.com/kubernetes/kubernetes/issues/108908',
    defect: { symptom: 'MemoryPressure', delayFrom: 'boot', nodes: 'all' },
  },
  {
    name: 'The init process eats the memory of one node in twenty over two days',
    source: 'https://github.com/siderolabs/talos/issues/11101',
    fleet: { nodes: 20 },
    defect: { symptom: 'MemoryPressure', delay: 2880, delayFrom: 'boot', often: 'shareOfStarts', share: 0.05 },
  },
  {
    name: 'The upgraded kubelet keeps seeing disk pressure and tries to reclaim space',
    source: 'https://github.com/kubernetes/kubernetes/issues/48703',
    defect: { symptom: 'DiskPressure' },
  },
  {
    name: 'Host-network pods lose DNS across nodes after a patch upgrade, on some boots',
    source: 'https://github.com/k3s-io/k3s/issues/6664',
    fleet: { nodes: 3 },
    defect: { symptom: 'failsItsClients', apps: 'dns', often: 'shareOfStarts' },
  },
  {
    name: 'Pods cannot mount subdirectories of an NFS export on the new image',
    source: 'https://github.com/coreos/fedora-coreos-tracker/issues/2161',
    defect: { symptom: 'sandboxFails', delay: 0, apps: 'stateful', nodes: 'all', often: 'always' },
  },
  {
    name: 'A newer open-iscsi leaves pods with iSCSI volumes in ContainerCreating',
    source: 'https://github.com/k3s-io/k3s/issues/11708',
    defect: { symptom: 'sandboxFails', delay: 0, apps: 'stateful', nodes: 'all', often: 'always' },
  },
  {
    name: 'NFS mount units fail at boot and pods with NFS volumes never start',
    source: 'https://github.com/coreos/bugs/issues/2560',
    defect: { symptom: 'sandboxFails', delay: 0, apps: 'stateful', nodes: 'all', often: 'always' },
  },
  {
    name: 'Mounting an NFS volume panics the kernel and reboots the node',
    source: 'https://github.com/flatcar/Flatcar/issues/897',
    defect: { symptom: 'panics' },
  },
  {
    name: 'A huge file descriptor limit gets certain apps killed for memory at start',
    source: 'https://github.com/awslabs/amazon-eks-ami/issues/1746',
    defect: {
      symptom: 'oomKilled',
      delay: 0,
      delayFrom: 'containerStart',
      apps: 'some',
      nodes: 'all',
      often: 'always',
    },
  },
  {
    name: 'The new kubelet rejects short-lived pods as out of CPU',
    source: 'https://github.com/kubernetes/kubernetes/issues/106884',
    defect: { symptom: 'rejected', apps: 'jobs', nodes: 'all', often: 'shareOfStarts' },
  },
  {
    name: 'Security and monitoring agents crash because the new kernel has no headers package',
    source: 'https://github.com/awslabs/amazon-eks-ami/issues/1266',
    defect: { symptom: 'crashes', delay: 0, apps: 'daemon', nodes: 'all', often: 'always' },
  },
  {
    name: 'Redis exec probes time out every ten to fifteen minutes after the upgrade',
    source: 'https://github.com/Azure/AKS/issues/4219',
    defect: { symptom: 'unready', apps: 'stateful', replicas: 3, nodes: 'all', often: 'onAndOff', periodMinutes: 12 },
  },
  {
    name: 'A runc bug in the OS release fails exec probes at random',
    source: 'https://github.com/coreos/bugs/issues/2605',
    defect: { symptom: 'unready', apps: 'some', nodes: 'all', often: 'onAndOff' },
  },
  {
    name: 'A node configuration daemon crashes after the upgrade swaps the runtime',
    source: 'https://github.com/juan-lee/knode/issues/12',
    defect: { symptom: 'crashes', delay: 0, apps: 'daemon', nodes: 'all', often: 'always' },
  },
  {
    name: 'Every pod on a node stays in ContainerCreating after the move to a new containerd',
    source: 'https://github.com/containerd/containerd/issues/8436',
    defect: { symptom: 'sandboxFails', delay: 0, apps: 'all', often: 'always' },
  },
];

export const REPORTED: NamedCase[] = [...BAD_RELEASES, ...HARMLESS_TROUBLES];
