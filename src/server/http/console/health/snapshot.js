// What the last poll found, and the measurements that follow from it.

import { sum } from "./rates.js";

/** @import { Graph, Relation, Status, View } from "../api/types.js" */

/**
 * Each is null if it is not known.
 * @typedef {object} Measures
 * @property {number | null} rate
 * @property {number | null} lag In source offsets.
 * @property {number | null} freshness In milliseconds.
 * @property {number | null} cpu In cores.
 */

const UNITS = { records_in: "records/s", changelog_records: "writes/s", records_out: "published/s" };

export class Snapshot {
  /** Set when a later poll fails. */
  isOutOfDate = false;
  /** @type {Map<string, Set<string>>} The sources that each relation's rows come from. */
  #sources = new Map();

  /**
   * @param {Status} status
   * @param {Graph} graph
   * @param {View[]} views With the journals.
   * @param {import("./rates.js").Rates} rates
   */
  constructor(status, graph, views, rates) {
    this.takenAt = Date.now();
    this.status = status;
    this.graph = graph;
    this.views = views;
    this.rates = rates;
    for (const { name, role, reads } of graph.relations) {
      const sources = role === "source" ? [name] : reads.flatMap((read) => this.sourcesOf(read));
      this.#sources.set(name, new Set(sources));
    }
  }

  /** Lag is measured by asking Kafka, so a stalled application can report none while it falls behind. */
  get isLagKnown() {
    return !this.isOutOfDate && this.status.state !== "stalled";
  }

  /** @param {string} name */
  sourcesOf(name) {
    return [...(this.#sources.get(name) ?? [])];
  }

  /** @param {string} name In any letter case. */
  relation(name) {
    return this.graph.relations.find((relation) => relation.name.toLowerCase() === name.toLowerCase());
  }

  /**
   * A stream source has none.
   * @param {string} name
   */
  view(name) {
    return this.views.find((view) => view.name === name);
  }

  /** @param {string} name */
  cost(name) {
    return this.graph.costs?.[name];
  }

  /**
   * A second, at the sources that feed it.
   * @param {string} name
   */
  inflow(name) {
    return sum(this.sourcesOf(name).map((source) => this.#perSecond(source, "records_in")));
  }

  /**
   * At least one, and the most telling first.
   * @param {string} name
   */
  ratesOf(name) {
    const own = Object.entries(UNITS).filter(([counter]) => this.rates.total(name, counter) !== null);
    // A view that is neither stored nor published has no counter of its own.
    if (own.length === 0) return [{ value: this.inflow(name), unit: "source records/s" }];
    return own.map(([counter, unit]) => ({ value: this.#perSecond(name, counter), unit }));
  }

  /**
   * @param {string} name
   * @returns {Measures}
   */
  measuresOf(name) {
    const sources = this.sourcesOf(name);
    const lags = this.status.partitions.filter(({ source }) => sources.includes(source)).map(({ lag }) => lag);
    const freshness = this.cost(name)?.freshness_ms ?? null;
    const microseconds = this.#perSecond(name, "cpu_microseconds");
    return {
      rate: this.ratesOf(name)[0].value,
      lag: this.isLagKnown ? sum(lags) : null,
      // That it is behind can be believed in a stall, but not that it is up to date.
      freshness: this.isOutOfDate || (!this.isLagKnown && freshness === 0) ? null : freshness,
      cpu: microseconds === null ? null : microseconds / 1e6,
    };
  }

  /**
   * Of the whole application. Its freshness is the worst of any relation.
   * @returns {Measures}
   */
  overall() {
    const names = this.graph.relations.map(({ name }) => name);
    const measures = names.map((name) => this.measuresOf(name));
    const freshness = measures.map((each) => each.freshness).filter((ms) => ms !== null);
    return {
      rate: sum(names.map((name) => this.#perSecond(name, "records_in"))),
      lag: this.isLagKnown ? this.status.lag : null,
      freshness: freshness.length > 0 ? Math.max(...freshness) : null,
      cpu: sum(measures.map((each) => each.cpu)),
    };
  }

  /** @param {Relation[]} relations */
  deadLetters(relations = this.graph.relations) {
    return sum(relations.map(({ name }) => this.rates.deadLetters(name))) ?? 0;
  }

  /**
   * @param {string} name
   * @param {string} counter
   */
  #perSecond(name, counter) {
    return this.isOutOfDate ? null : this.rates.perSecond(name, counter);
  }
}
