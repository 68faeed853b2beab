import { seededRandom } from '../support/random.js';

/** Every choice that follows from one seed. */
export class Dice {
  private readonly random: () => number;

  constructor(seed: number) {
    this.random = seededRandom(seed);
  }

  odds(chance: number): boolean {
    return this.random() < chance;
  }

  /** Both ends are included. */
  between(least: number, most: number): number {
    return least + Math.floor(this.random() * (most - least + 1));
  }

  pick<T>(items: readonly T[]): T {
    return items[this.between(0, items.length - 1)] as T;
  }
}
