/** A case in words. */
import { isPodSymptom, type Case, type Defect, type Fleet, type Trouble } from './vocabulary.js';

function describeFleet({ nodes, slots, zones, types, ...traits }: Fleet): string {
  const present = Object.entries(traits).flatMap(([trait, has]) => (has ? trait : []));
  return [`${nodes} nodes`, `${slots} slots`, `${zones} zones`, `${types} types`, ...present].join(', ');
}

function describeDefect(defect: Defect): string {
  const { symptom, delay, delayFrom, apps, nodes, often, share, periodMinutes } = defect;
  const when = delay === 'underLoad' ? 'under load' : delay ? `${delay}m after ${delayFrom}` : 'at once';
  const howOften = {
    always: 'always',
    onAndOff: `${share * 100}% of every ${periodMinutes}m`,
    shareOfStarts: `in ${share * 100}% of starts`,
  }[often];
  return `${symptom} ${when}, ${howOften}, nodes: ${nodes}${isPodSymptom(symptom) ? `, apps: ${apps}` : ''}`;
}

const describeTrouble = ({ what, at, minutes }: Trouble): string =>
  `${what} at ${at}m for ${minutes === 'forGood' ? 'good' : `${minutes}m`}`;

/** `targets` names whom the defect and each trouble hit, which is known only once the cluster is built. */
export function describeCase({ fleet, troubles, defect }: Case, targets: Map<Defect | Trouble, string>): string {
  const target = (cause: Defect | Trouble): string => (targets.get(cause) ? ` (${targets.get(cause)})` : '');
  return [
    ...(defect ? [`DEFECT ${describeDefect(defect)}${target(defect)}`] : []),
    ...troubles.map((trouble) => describeTrouble(trouble) + target(trouble)),
    describeFleet(fleet),
  ].join('; ');
}
