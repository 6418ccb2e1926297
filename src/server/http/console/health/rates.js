// Turns the instances' counters into the whole cluster's rates.
// Each instance is compared only with itself, so one that comes or goes makes no spike, and hides no increase.

/** @typedef {import("../api/types.js").Counters} Counters */

/** A rate spans this many readings, so that commits do not make it flicker. */
const READINGS = 4;

export class Rates {
  /** @type {Map<string, Counters[]>} By instance, of those that answered last time. */
  #readings = new Map();
  /** @type {Map<string, Counters>} By instance, of all that have ever answered. */
  #latest = new Map();
  /** @type {Map<string, number>} By relation. */
  #deadLetters = new Map();

  /** @param {Counters[]} counters */
  add(counters) {
    const readings = new Map();
    for (const now of counters) {
      const earlier = (this.#readings.get(now.instance) ?? []).filter((then) => then.uptime_ms < now.uptime_ms);
      readings.set(now.instance, [...earlier, now].slice(-READINGS));
      this.#countDeadLetters(now);
    }
    this.#readings = readings;
  }

  /** @param {Counters} now */
  #countDeadLetters(now) {
    const then = this.#latest.get(now.instance);
    for (const [relation, { dead_letters: count = 0 }] of Object.entries(now.counts)) {
      const before = then?.counts[relation]?.dead_letters ?? 0;
      const hasRestarted = count < before || now.uptime_ms < (then?.uptime_ms ?? 0);
      this.#deadLetters.set(relation, this.deadLetters(relation) + (hasRestarted ? count : count - before));
    }
    this.#latest.set(now.instance, now);
  }

  /**
   * All that any instance has counted while the page was open, or had by then. It never falls.
   * @param {string} relation
   */
  deadLetters(relation) {
    return this.#deadLetters.get(relation) ?? 0;
  }

  /**
   * Since the instances started; null if the relation has no such counter.
   * @param {string} relation
   * @param {string} counter
   */
  total(relation, counter) {
    return this.#sum((_first, last) => last.counts[relation]?.[counter] ?? null);
  }

  /**
   * Null until there are two readings.
   * @param {string} relation
   * @param {string} counter
   */
  perSecond(relation, counter) {
    return this.#sum((first, last) => {
      const [before, after] = [first, last].map((reading) => reading.counts[relation]?.[counter]);
      if (first === last || before === undefined || after === undefined) return null;
      return (Math.max(after - before, 0) * 1000) / (last.uptime_ms - first.uptime_ms);
    });
  }

  /** @param {(first: Counters, last: Counters) => number | null} measure */
  #sum(measure) {
    return sum([...this.#readings.values()].map((readings) => measure(readings[0], readings[readings.length - 1])));
  }
}

/**
 * Of those that are known; null if none is.
 * @param {(number | null)[]} numbers
 */
export function sum(numbers) {
  const known = numbers.filter((number) => number !== null);
  return known.length > 0 ? known.reduce((a, b) => a + b) : null;
}
