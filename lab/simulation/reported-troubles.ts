/** The reported cases of trouble that does not depend on a node's version. They are labelled as in reported.ts. */
import type { NamedCase } from './vocabulary.js';

/** It began before the release, and outlasts the rollout. */
const CHRONIC = { at: -60, minutes: 'forGood' } as const;

export const HARMLESS_TROUBLES: NamedCase[] = [
  {
    name: 'The cluster uses up its anonymous Docker Hub pulls',
    source: 'https://github.com/pangeo-data/pangeo-binder/issues/194',
    troubles: [{ what: 'registryOutage', apps: 'some' }],
  },
  {
    name: 'Quay is down for hours',
    source: 'https://github.com/poseidon/typhoon/issues/733',
    troubles: [{ what: 'registryOutage', apps: 'some', minutes: 180 }],
  },
  {
    name: 'The blobs of one image meet gateway errors',
    source: 'https://github.com/oauth2-proxy/oauth2-proxy/issues/3395',
    troubles: [{ what: 'registryOutage', apps: 'one' }],
  },
  {
    name: 'Docker Hub throttles a mirror for weeks',
    source: 'https://github.com/docker/hub-feedback/issues/2511',
    troubles: [{ what: 'registryOutage', apps: 'some', ...CHRONIC }],
  },
  {
    name: 'An operator does not restore a deleted Secret',
    source: 'https://github.com/elastic/cloud-on-k8s/issues/545',
    troubles: [{ what: 'missingSecret', apps: 'one' }],
  },
  {
    name: 'A synced Secret vanishes with its only pod',
    source: 'https://github.com/Azure/secrets-store-csi-driver-provider-azure/issues/160',
    troubles: [{ what: 'missingSecret', apps: 'one', replicas: 1 }],
  },
  {
    name: 'Jobs are made before their Secrets',
    source: 'https://github.com/kubernetes/kubernetes/issues/80466',
    troubles: [{ what: 'missingSecret', apps: 'jobs' }],
  },
  {
    name: 'A DaemonSet waits for the binding of a bucket',
    source: 'https://github.com/kubernetes/kubernetes/issues/103643',
    troubles: [{ what: 'missingSecret', apps: 'daemon' }],
  },
  {
    name: 'New API replicas stay unready for two days',
    source: 'https://github.com/margince/margince/issues/5561',
    troubles: [{ what: 'brokenDeploy', apps: 'one', symptom: 'unready', minutes: 'forGood' }],
  },
  {
    name: 'A changed liveness probe is rolled back',
    source: 'https://github.com/zalando-incubator/kubernetes-on-aws/pull/5304',
    troubles: [{ what: 'brokenDeploy', symptom: 'crashes' }],
  },
  {
    name: 'A chart names an image that is not there',
    source: 'https://github.com/argoproj/argo-helm/issues/1068',
    troubles: [{ what: 'brokenDeploy', symptom: 'imagePullFails' }],
  },
  {
    name: 'Five minutes without DNS fail every health check',
    source: 'https://github.com/coredns/coredns/issues/6331',
    troubles: [{ what: 'dependencyDown', apps: 'all', symptom: 'unready', minutes: 5 }],
  },
  {
    name: 'Postgres restarts while the API server is out of reach',
    source: 'https://github.com/cloudnative-pg/cloudnative-pg/issues/7732',
    troubles: [{ what: 'dependencyDown', apps: 'stateful', symptom: 'crashes' }],
  },
  {
    name: 'CoreDNS is sickly for a weekend',
    source: 'https://github.com/ministryofjustice/cloud-platform/issues/7765',
    troubles: [{ what: 'dependencyFlaps', apps: 'dns', symptom: 'unready', minutes: 'forGood' }],
  },
  {
    name: 'API timeouts cost several controllers their leases',
    source: 'https://github.com/digitalocean/DOKS/issues/34',
    troubles: [{ what: 'dependencyFlaps', apps: 'some', symptom: 'crashes' }],
  },
  {
    name: 'Prometheus replays its log for ten minutes at each start',
    source: 'https://github.com/ministryofjustice/cloud-platform/issues/5473',
    troubles: [{ what: 'slowStarts', apps: 'stateful', ...CHRONIC }],
  },
  {
    name: 'A lone controller restarts every day',
    source: 'https://github.com/fluxcd/source-controller/issues/810',
    troubles: [{ what: 'flakyApp', apps: 'one', replicas: 1, ...CHRONIC }],
  },
  {
    name: 'Apps start ahead of their sidecars',
    source: 'https://github.com/istio/istio/issues/4341',
    troubles: [{ what: 'flakyStarts', apps: 'some', ...CHRONIC }],
  },
  {
    name: 'Three web servers leak at the same pace',
    source: 'https://github.com/ParabolInc/parabol/issues/13007',
    troubles: [{ what: 'leakyApp', apps: 'one', replicas: 3, ...CHRONIC }],
  },
  {
    name: 'CoreDNS runs out of memory about once an hour',
    source: 'https://github.com/kubernetes-sigs/kubespray/issues/9306',
    troubles: [{ what: 'leakyApp', apps: 'dns', ...CHRONIC }],
  },
  {
    name: 'CI workers outgrow small disks',
    source: 'https://github.com/concourse/hush-house/issues/8',
    troubles: [{ what: 'evictedApp', ...CHRONIC }],
  },
  {
    name: 'NFS volumes will not unmount',
    source: 'https://github.com/kubernetes-sigs/nfs-ganesha-server-and-external-provisioner/issues/138',
    troubles: [{ what: 'stuckTerminations', apps: 'stateful' }],
  },
  {
    name: 'CronJobs fail against an empty database',
    source: 'https://github.com/ministryofjustice/laa-apply-for-legal-aid/pull/4382',
    troubles: [{ what: 'failingJobs', symptom: 'crashes' }],
  },
  {
    name: 'The runs of a trading bot fail now and then',
    source: 'https://github.com/gnosis/gp-v2-trading-bot/issues/12',
    troubles: [{ what: 'failingJobs', symptom: 'crashes', ...CHRONIC }],
  },
  {
    name: 'A zone has no power for an hour',
    source: 'https://www.theregister.com/2021/12/22/aws_outage/',
    troubles: [{ what: 'zoneOutage', minutes: 64 }],
  },
  {
    name: 'The backup power of a zone fails for two hours',
    source: 'http://blog.iphoting.com/blog/2012/06/18/amazon-aws-ec2-outage-us-east-1/',
    troubles: [{ what: 'zoneOutage', minutes: 113 }],
  },
  {
    name: 'The subnet of a zone has no addresses left',
    source: 'https://github.com/aws/amazon-vpc-cni-k8s/issues/547',
    troubles: [{ what: 'zoneNetworkFault', symptom: 'sandboxFails' }],
  },
  {
    name: 'A boot drive dies',
    source: 'https://github.com/billimek/k8s-gitops/issues/5931',
    troubles: [{ what: 'hardwareFault', symptom: 'dies', minutes: 'forGood' }],
  },
  {
    name: 'A physical host resets without a trace',
    source: 'https://github.com/kubernetes/kubernetes/issues/54770',
    troubles: [{ what: 'hardwareFault', symptom: 'panics' }],
  },
  {
    name: 'A spot node gets its two-minute notice',
    source: 'https://github.com/aws/karpenter-provider-aws/issues/4028',
    troubles: [{ what: 'spotReclaim' }],
  },
  {
    name: 'Consolidation removes nodes that are needed again',
    source: 'https://github.com/kubernetes-sigs/karpenter/issues/1019',
    troubles: [{ what: 'scaleIn' }, { what: 'scaleOut' }],
  },
  {
    name: 'A burst of replicas waits for new nodes',
    source: 'https://github.com/kubernetes/autoscaler/issues/4038',
    troubles: [{ what: 'scaleOut' }],
  },
];
