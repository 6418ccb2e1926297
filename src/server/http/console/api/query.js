// Runs a query, and reads no more of its result than a page can show.

import { lines, noAnswer, Problem } from "./client.js";
import { valuesOf } from "./raw_json.js";

const MAX_ROWS = 1000;
const MAX_CHARACTERS = 16_000_000;
const FAILURE = '],"error":';

/**
 * @typedef {object} Result
 * @property {import("./types.js").Column[]} columns
 * @property {string[][]} rows Each value is JSON text.
 * @property {boolean} isWhole
 */

/**
 * The answer has a line for the columns, one for each row, and one that ends it.
 * @param {string} sql
 * @param {AbortSignal} signal
 * @returns {Promise<Result>}
 */
export async function runQuery(sql, signal) {
  /** @type {Result | null} */
  let result = null;
  let characters = 0;
  for await (const arrived of lines("sql", { body: { sql }, signal })) {
    for (const line of arrived) {
      if (result === null) {
        result = { columns: JSON.parse(`${line}]}`).columns, rows: [], isWhole: false };
      } else if (line.startsWith(FAILURE)) {
        const { status, detail } = JSON.parse(line.slice(FAILURE.length));
        throw new Problem(status, detail);
      } else if (line === "]}") {
        return { ...result, isWhole: true };
      } else if (result.rows.length === MAX_ROWS || characters > MAX_CHARACTERS) {
        return result;
      } else if (line !== "") {
        result.rows.push(valuesOf(line.replace(/,$/, ""), result.columns));
        characters += line.length;
      }
    }
  }
  throw noAnswer();
}

/**
 * Takes the place out of a query's error. The server counts code points from 1, and JavaScript UTF-16 units from 0.
 * @param {string} detail
 * @param {string} sql
 * @returns {{message: string, offset: number | null}}
 */
export function locate(detail, sql) {
  // The last one, since the message before it can quote the query.
  const found = /^(.*), at character (\d+)((?:; .*)? \(SQLSTATE \w+\))$/s.exec(detail);
  if (found === null) return { message: detail, offset: null };
  const before = [...sql].slice(0, Number(found[2]) - 1).join("");
  return { message: found[1] + found[3], offset: before.length };
}
