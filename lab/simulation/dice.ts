import { seededRandom } from '../support/random.js';

/** Random draws that a seed repeats. */
export class Dice {
  readonly random: () => number;

  /** Each `stream` of a seed is independent, so that more draws in one leave the others as they were. */
  constructor(seed: number, stream = 0) {
    this.random = seededRandom(seed * 8 + stream);
  }

  odds(chance: number): boolean {
    return this.random() < chance;
  }

  between(low: number, high: number): number {
    return low + this.random() * (high - low);
  }

  /** Both ends included. */
  whole(low: number, high: number): number {
    return Math.floor(this.between(low, high + 1));
  }

  pick<const Items extends readonly [unknown, ...unknown[]]>(items: Items): Items[number];
  pick<T>(items: readonly T[]): T | undefined;
  pick<T>(items: readonly T[]): T | undefined {
    return items[Math.floor(this.random() * items.length)];
  }

  weighted<Key extends string>(weights: Record<Key, number>): Key {
    const entries = Object.entries(weights) as [Key, number][];
    let left = this.random() * entries.reduce((sum, [, weight]) => sum + weight, 0);
    return entries.find(([, weight]) => (left -= weight) < 0)?.[0] as Key;
  }
}
