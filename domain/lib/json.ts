export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** Whether two values would be stored alike: the order of keys and keys set to undefined make no difference. */
export function sameJson(a: unknown, b: unknown): boolean {
  if (Array.isArray(a) && Array.isArray(b)) return a.length === b.length && a.every((item, i) => sameJson(item, b[i]));
  if (!isRecord(a) || !isRecord(b)) return a === b;
  for (const key in a) if (!sameJson(a[key], b[key])) return false;
  for (const key in b) if (!(key in a) && b[key] !== undefined) return false;
  return true;
}

/** The keys of `wanted` that `actual` does not hold yet. */
export function changedKeys<T extends object>(actual: T, wanted: Partial<T>): (keyof T & string)[] {
  return (Object.keys(wanted) as (keyof T & string)[]).filter((key) => !sameJson(actual[key], wanted[key]));
}

export const valueAt = (root: unknown, path: PropertyKey[]): unknown =>
  path.reduce((parent, key) => Reflect.get(Object(parent) as object, key) as unknown, root);

/** Maps are merged at every depth. Anything else in `change` replaces what `base` has. */
export function merged(base: Record<string, unknown>, change: Record<string, unknown>): Record<string, unknown> {
  const entries = Object.entries(change).map(([key, value]) => {
    const existing = base[key];
    return [key, isRecord(value) && isRecord(existing) ? merged(existing, value) : value] as const;
  });
  return { ...base, ...Object.fromEntries(entries) };
}

/** Undefined if the text is no JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
