/** What to do about a failed update check or download, by the host's own words. The first match counts. */
const REMEDIES: [RegExp, string][] = [
  [
    /writing update data to disk: Failed to fetch/,
    'The host could not fetch the image, and its disk is not at fault. Check that the node has egress to updates.targets-base-url, and that a mirror holds the images as well as the metadata.',
  ],
  [
    /metadata.*expired/i,
    "The repository answered, but its metadata has expired. Check the host's clock. If that is right, a mirror needs signing again, or the variant is retired and the node needs replacing.",
  ],
  [
    /(refresh|status) answered (404|501)|no update status|thar-be-updates|(updog|dispatcher).*no such file/i,
    'This node cannot be updated in place, because its image has no updater, as on EKS Auto Mode. Remove the label from the node, and update it by replacing it.',
  ],
  [/api\.sock|ENOENT|ECONNREFUSED|EACCES/, "The agent cannot use the host's API socket. Read the agent's log."],
  [
    /Update dispatcher failed/,
    "The host's updater failed, usually because its status file is corrupt. Read the host's journal. Draining and rebooting the node erases that file.",
  ],
  [/still busy/, "Another client blocks the host's API. Look for a slow apiclient call on the host."],
  [/update lock/, "Another client holds the host's update lock. Look for apiclient or a second updater on the host."],
  [
    /signature|trusted root/i,
    "The host does not trust the repository's signatures. Check updates.metadata-base-url on the host.",
  ],
  [/no space left|read-only file system/i, "The host cannot write to its disk. Look at the node's free space."],
  [
    /transport|fetch|dns|resolve|connect|timed? ?out|proxy/i,
    'Check that the node has egress to its update repository (updates.bottlerocket.aws:443 by default).',
  ],
];

export const knownRemedy = (error = ''): string | undefined => REMEDIES.find(([sign]) => sign.test(error))?.[1];

export const remedyForFailedCheck = (error?: string): string =>
  knownRemedy(error) ?? 'Run apiclient update check on the host, and read its journal.';
