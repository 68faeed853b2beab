/** The reported cases of trouble that does not depend on a node's version. They are labelled as in reported.ts. */
import type { NamedCase } from './vocabulary.js';

export const HARMLESS_TROUBLES: NamedCase[] = [
  {
    name: "A public registry is down and the ingress controller's image cannot be pulled",
    source: 'https://github.com/kubernetes/ingress-nginx/issues/5579',
    troubles: [{ what: 'registryOutage', apps: 'server', symptom: 'imagePullFails' }],
  },
  {
    name: "A registry refuses the network daemon's image",
    source: 'https://github.com/k0sproject/k0s/issues/3713',
    troubles: [{ what: 'registryOutage', apps: 'daemon', symptom: 'imagePullFails' }],
  },
  {
    name: "A controller's image cannot be pulled during a registry's bad day",
    source: 'https://github.com/bitnami/sealed-secrets/issues/698',
    troubles: [{ what: 'registryOutage', apps: 'one', symptom: 'imagePullFails' }],
  },
  {
    name: 'A key missing from a Secret shows only when the node reboots',
    source: 'https://github.com/hetznercloud/csi-driver/issues/1389',
    troubles: [{ what: 'missingSecret', minutes: 'forGood', apps: 'daemon', symptom: 'containerConfigFails' }],
  },
  {
    name: "An app's environment Secret is gone when its pod starts on another machine",
    source: 'https://github.com/teamhephy/workflow/issues/37',
    troubles: [{ what: 'missingSecret', apps: 'one', symptom: 'containerConfigFails' }],
  },
  {
    name: 'A chart upgrade adds a liveness probe that crash-loops the log shipper',
    source: 'https://github.com/aws/eks-charts/issues/995',
    troubles: [{ what: 'brokenDeploy', apps: 'daemon', symptom: 'crashes' }],
  },
  {
    name: 'A chart upgrade points a daemon at an image tag that does not exist',
    source: 'https://github.com/deliveryhero/helm-charts/issues/378',
    troubles: [{ what: 'brokenDeploy', apps: 'daemon', symptom: 'imagePullFails' }],
  },
  {
    name: 'A rollout with a wrong command crash-loops while the old pod serves',
    source: 'https://github.com/curie-eng/curie/issues/2990',
    troubles: [{ what: 'brokenDeploy', apps: 'one', replicas: 1, symptom: 'crashes' }],
  },
  {
    name: 'Database trouble fails the readiness probes of a whole site',
    source: 'https://github.com/mozilla/kitsune/pull/3421',
    troubles: [{ what: 'dependencyDown', apps: 'server', symptom: 'unready' }],
  },
  {
    name: 'Pods restart for as long as Redis is down',
    source: 'https://github.com/bucketeer-io/bucketeer/issues/2439',
    troubles: [{ what: 'dependencyDown', apps: 'server', symptom: 'crashes' }],
  },
  {
    name: 'Redis fails its probes for short moments and its clients time out',
    source: 'https://github.com/bitnami/charts/issues/12186',
    troubles: [{ what: 'dependencyFlaps', apps: 'server', symptom: 'unready' }],
  },
  {
    name: 'A database takes a long time to load whenever its pod restarts',
    source: 'https://github.com/arangodb/arangodb/issues/14386',
    troubles: [{ what: 'slowStarts', at: -60, minutes: 'forGood', apps: 'stateful' }],
  },
  {
    name: 'A controller loses its lease and restarts about once an hour',
    source: 'https://github.com/intelligent-machine-learning/dlrover/issues/1310',
    troubles: [{ what: 'flakyApp', at: -60, minutes: 'forGood', apps: 'one', replicas: 1, symptom: 'crashes' }],
  },
  {
    name: "The network daemon's tight probes fail now and then on every OS tried",
    source: 'https://github.com/projectcalico/calico/issues/5122',
    troubles: [{ what: 'flakyApp', at: -60, minutes: 'forGood', apps: 'daemon', symptom: 'unready' }],
  },
  {
    name: 'Pods sometimes start before their Secrets exist',
    source: 'https://github.com/vantage6/vantage6/issues/2203',
    troubles: [{ what: 'flakyStarts', at: -60, minutes: 'forGood', apps: 'one', symptom: 'containerConfigFails' }],
  },
  {
    name: 'A controller outgrows its small memory limit again and again',
    source: 'https://github.com/ironcore-dev/ironcore/issues/592',
    troubles: [{ what: 'leakyApp', at: -60, minutes: 'forGood', apps: 'one', symptom: 'oomKilled' }],
  },
  {
    name: 'Large uploads push a backend over its ephemeral storage limit',
    source: 'https://github.com/artifact-keeper/artifact-keeper-iac/issues/153',
    troubles: [{ what: 'evictedApp', at: -60, minutes: 'forGood', apps: 'one', symptom: 'evicted' }],
  },
  {
    name: 'Consul servers often hang in their stop hook during drains',
    source: 'https://github.com/hashicorp/consul-helm/issues/189',
    troubles: [
      { what: 'stuckTerminations', at: -60, minutes: 'forGood', apps: 'stateful', symptom: 'terminationSticks' },
    ],
  },
  {
    name: 'A backup cron job fails on every run',
    source: 'https://github.com/pieterlange/kube-backup/issues/71',
    troubles: [{ what: 'failingJobs', at: -60, minutes: 'forGood', apps: 'jobs' }],
  },
  {
    name: 'One zone loses power for about two hours',
    source: 'http://blog.iphoting.com/blog/2012/06/18/amazon-aws-ec2-outage-us-east-1/',
    troubles: [{ what: 'zoneOutage', minutes: 113 }],
  },
  {
    name: "Overheated switches cut off one zone's instances for three hours",
    source: 'https://techecho.bigdataflowing.com/en/item/27466678',
    troubles: [{ what: 'zoneNetworkFault', minutes: 188 }],
  },
  {
    name: 'One freshly provisioned node, rarely, gives I/O and exec errors for nearly all its pods',
    source: 'https://github.com/aws/karpenter-provider-aws/issues/6527',
    troubles: [{ what: 'hardwareFault', minutes: 'forGood', symptom: 'crashes' }],
  },
  {
    name: 'Reclaimed spot nodes linger as NotReady with their pods terminating',
    source: 'https://github.com/aws/karpenter-provider-aws/issues/4784',
    fleet: { spot: true },
    troubles: [{ what: 'spotReclaim' }],
  },
  {
    name: 'Scale-in removes nodes with their DNS pods still serving',
    source: 'https://github.com/openshift/cluster-dns-operator/pull/320',
    fleet: { autoscaled: true },
    troubles: [{ what: 'scaleIn' }],
  },
  {
    name: 'Pods land on freshly added nodes before the network plugin is ready',
    source: 'https://github.com/aws/amazon-vpc-cni-k8s/issues/282',
    fleet: { autoscaled: true },
    troubles: [{ what: 'scaleOut' }],
  },
];
