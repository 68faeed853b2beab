export type Labels = Readonly<Record<string, string>>;

export interface Selector {
  matchLabels?: Labels;
  matchExpressions?: readonly { key: string; operator: string; values?: readonly string[] }[];
}

export function matches({ matchLabels = {}, matchExpressions = [] }: Selector, labels: Labels): boolean {
  for (const key in matchLabels) if (labels[key] !== matchLabels[key]) return false;
  return matchExpressions.every(({ key, operator, values = [] }) => {
    const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
    const listed = value !== undefined && values.includes(value);
    if (operator === 'In') return listed;
    if (operator === 'NotIn') return !listed;
    if (operator === 'Gt' || operator === 'Lt')
      return Math.sign(Number(value) - Number(values[0])) === (operator === 'Gt' ? 1 : -1);
    return (operator === 'Exists') === (value !== undefined);
  });
}

const KEY = '(?:[a-z0-9][a-z0-9.-]*/)?[A-Za-z0-9][\\w.-]*';
const VALUES = ' *(?:[\\w.-]+ *)?(?:, *(?:[\\w.-]+ *)?)*';
const TERM = new RegExp(`^(?:(!?)(${KEY})|(${KEY}) *(==?|!=) *([\\w.-]*)|(${KEY}) +(in|notin) *\\((${VALUES})\\))$`);

/** Reads a selector as `kubectl -l` takes it, or returns undefined. */
export function parseSelector(text: string): Selector | undefined {
  const matchExpressions = [];
  for (const term of text.split(/,(?![^(]*\))/)) {
    const [, not, bareKey, equalKey, equality, value = '', setKey, membership, set = ''] = TERM.exec(term.trim()) ?? [];
    if (bareKey) matchExpressions.push({ key: bareKey, operator: not ? 'DoesNotExist' : 'Exists' });
    else if (equalKey) {
      matchExpressions.push({ key: equalKey, operator: equality === '!=' ? 'NotIn' : 'In', values: [value] });
    } else if (setKey) {
      const values = set.split(',').map((item) => item.trim());
      matchExpressions.push({ key: setKey, operator: membership === 'in' ? 'In' : 'NotIn', values });
    } else return undefined;
  }
  return { matchExpressions };
}
