// The shapes of the API's answers, as far as the console uses them. Only JSDoc refers to this file, so it is not served.

/** @typedef {{name: string, type: string}} Column */
/** @typedef {{remaining: number, total: number}} Progress */
/** @typedef {{name: string, columns: string[], is_built: boolean}} Index */

/**
 * @typedef {object} Sink
 * @property {string} view
 * @property {string} connection
 * @property {string} table
 * @property {string} state
 * @property {string | null} reason
 * @property {number | null} lag_ms
 */

/** @typedef {{instance: string, address: string, active: number[], standby: number[]}} Member */
/** @typedef {{task: number, instance: string, state: string, reason?: string, restore?: Progress}} Task */

/**
 * @typedef {object} Partition
 * @property {string} source
 * @property {number} partition
 * @property {number} task
 * @property {number} lag
 * @property {string | null} event_time
 * @property {boolean} idle
 * @property {boolean} holds_time_back
 */

/**
 * @typedef {object} Status
 * @property {string} application
 * @property {string} version
 * @property {string} instance
 * @property {string} state
 * @property {string | null} reason
 * @property {{epoch: number, is_own: boolean}} topology
 * @property {number} lag
 * @property {{shown: number, age_ms: number, waits_for: {task: number, reason: string}[]}} round
 * @property {Member[]} members
 * @property {Task[]} tasks
 * @property {Partition[]} partitions
 * @property {Sink[]} [sinks]
 */

/** @typedef {{name: string, role: string, kind: string, topic: string | null, reads: string[]}} Relation */
/** @typedef {{instance: string, uptime_ms: number, counts: Record<string, Record<string, number>>}} Counters */

/**
 * @typedef {object} Cost
 * @property {number | null} rows
 * @property {number} bytes
 * @property {number} cpu_seconds
 * @property {number | null} freshness_ms
 * @property {number | null} skew
 * @property {number | null} cpu_skew
 */

/** @typedef {{relations: Relation[], counters: Counters[], unreachable: string[], costs?: Record<string, Cost>}} Graph */

/**
 * An entry of `/v1/views`. A journal's has only the first three fields.
 * @typedef {object} View
 * @property {string} name
 * @property {Column[]} columns
 * @property {string[] | null} key
 * @property {string} [kind]
 * @property {Index[]} [indexes]
 * @property {number} [revision]
 * @property {string} [status]
 * @property {number | null} [next_revision]
 * @property {Progress & {scanning: string[]} | null} [backfill]
 * @property {string[]} [missing_history]
 */

/** @typedef {{task: number, instance: string, rows: number | null, bytes: number, cpu_seconds: number}} TaskCost */

/**
 * @typedef {View & Cost & {
 *   sql: string | null, plan: string | null, tasks: TaskCost[], unreachable: string[], sink: Sink | null
 * }} Details
 */

/** @typedef {{encoding: string, data: string, bytes: number, truncated: boolean}} Excerpt */

/**
 * @typedef {object} DeadLetter
 * @property {string | null} time
 * @property {string | null} reason
 * @property {string | null} view
 * @property {string | null} source
 * @property {number | null} partition
 * @property {number | null} offset
 * @property {Excerpt | null} key
 * @property {Excerpt | null} value
 */

export {};
