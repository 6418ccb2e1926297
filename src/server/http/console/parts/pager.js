// Buttons that lead to other pages of a list.

import { go } from "../address.js";
import { button } from "./controls.js";
import { element } from "./dom.js";

/** The address has the cursors of this many pages, which is how far Previous can go. */
const KEPT_CURSORS = 20;

/** @typedef {(import("../address.js").Changes | null)[]} Steps One for each button; null if it leads nowhere. */

/** The changes that lead to the start of a list with cursors. */
export const FIRST_PAGE = { cursor: null, page: null };

/** @param {string[]} labels */
export function pager(labels) {
  /** @type {Steps} */
  let steps = [];
  const buttons = labels.map((label, index) =>
    button(label, () => {
      if (steps[index]) go(steps[index]);
    }),
  );
  const node = element("span", { class: "pager", hidden: true }, buttons);
  return {
    node,
    /** @param {Steps} offered */
    offer(offered) {
      steps = offered;
      node.hidden = !steps.some(Boolean);
      // `disabled` would take the keyboard's focus away at the last page.
      for (const [index, each] of buttons.entries()) each.ariaDisabled = String(!steps[index]);
    },
  };
}

/**
 * Where the address is in a list with cursors.
 * @param {URLSearchParams} query
 */
export function placeIn(query) {
  const cursors = query.getAll("cursor");
  const number = Math.max(Number.parseInt(query.get("page") ?? "", 10) || 0, cursors.length + 1);
  return {
    number,
    cursor: cursors.at(-1),
    /**
     * To the first page, the previous and the next.
     * @param {string | null} next
     * @returns {Steps}
     */
    steps(next) {
      const earlier = cursors.length > 1 ? { cursor: cursors.slice(0, -1), page: String(number - 1) } : null;
      return [
        number > 1 ? FIRST_PAGE : null,
        number === 2 ? FIRST_PAGE : earlier,
        next ? { cursor: [...cursors, next].slice(-KEPT_CURSORS), page: String(number + 1) } : null,
      ];
    },
  };
}
