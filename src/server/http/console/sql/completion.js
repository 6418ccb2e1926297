// What the editor offers: the tables that the token may read, their columns, and SQL's words.

import { keywordCompletionSource, SQLDialect, schemaCompletionSource } from "../vendor/codemirror.js";
import { identifier, KEYWORDS } from "./names.js";

/** @import { View } from "../api/types.js" */

export const DIALECT = SQLDialect.define({
  keywords: KEYWORDS.join(" "),
  types: "bigint boolean decimal double int json timestamp",
  builtin: "avg coalesce count date_trunc max min now round sum",
  doubleDollarQuotedStrings: true,
});

/**
 * @param {string} label
 * @param {string} detail
 */
const option = (label, detail) => ({ label, detail, apply: identifier(label), boost: 1 });

/** @param {View} table */
const columnOptions = ({ columns }) => columns.map(({ name, type }) => option(name, type));

/**
 * @param {() => View[]} tables Asked at each completion, since the topology can change.
 * @returns {Function[]} CodeMirror's sources of completions.
 */
export function completions(tables) {
  /**
   * Tables, and the columns after a table's name or alias and a dot.
   * @param {any} context
   */
  function qualified(context) {
    /** @param {View} table */
    const entry = (table) => [table.name, { self: option(table.name, "table"), children: columnOptions(table) }];
    return schemaCompletionSource({ dialect: DIALECT, schema: Object.fromEntries(tables().map(entry)) })(context);
  }

  /**
   * The columns of the tables that the query names, or of all tables before it names one.
   * @param {any} context
   */
  function unqualified(context) {
    const word = context.matchBefore(/[\w."]*/);
    const isInText = context.tokenBefore(["String", "LineComment", "BlockComment"]) !== null;
    if (isInText || /[."]/.test(word.text) || (word.text === "" && !context.explicit)) return null;
    const words = new Set(context.state.doc.toString().toLowerCase().split(/\W+/));
    const named = tables().filter(({ name }) => words.has(name.toLowerCase()));
    const options = (named.length > 0 ? named : tables()).flatMap(columnOptions);
    return { from: word.from, options, validFor: /^\w*$/ };
  }

  return [qualified, unqualified, keywordCompletionSource(DIALECT, true)];
}
