/** A Kubernetes quantity, such as 8Gi or 500m, as a number. */
export function parseQuantity(quantity: string): number {
  const [, prefix = '', binary] = /([mkKMGTPE])(i)?$/.exec(quantity) ?? [];
  const power = prefix === 'm' ? -1 : prefix ? 'KMGTPE'.indexOf(prefix.toUpperCase()) + 1 : 0;
  return parseFloat(quantity) * (binary ? 1024 : 1000) ** power;
}
