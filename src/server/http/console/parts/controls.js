// Forms and buttons.

import { amend } from "../address.js";
import { element } from "./dom.js";

/** @typedef {import("./dom.js").Content} Content */

/** @param {import("./dom.js").Attributes} attributes */
export const textInput = (attributes = {}) =>
  element("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export function labelled(label, control) {
  // Otherwise the name of a `select` would include its options.
  control.ariaLabel = label;
  return element("label", {}, label, control);
}

/**
 * @param {string} label
 * @param {() => void} click
 */
export const button = (label, click) => element("button", { type: "button", click }, label);

/**
 * @param {string} label
 * @param {() => void} submitted
 * @param {Content[]} content
 */
export function form(label, submitted, ...content) {
  const node = element("form", { "aria-label": label }, ...content);
  node.addEventListener("submit", (event) => {
    event.preventDefault();
    submitted();
  });
  return node;
}

/**
 * @param {string} label
 * @param {(isChecked: boolean) => void} changed
 */
export function checkbox(label, changed) {
  const input = element("input", { type: "checkbox", change: () => changed(input.checked) });
  return { node: element("label", { class: "switch" }, input, label), input };
}

/**
 * @param {string} label
 * @param {(value: string) => void} changed
 */
export function choice(label, changed) {
  const select = element("select", { change: () => changed(select.value) });
  let offered = "";
  return {
    node: labelled(label, select),
    /**
     * @param {string[][]} options Each is a value and its text.
     * @param {string} chosen
     */
    offer(options, chosen) {
      // Touching the list would close it, if it is open.
      if (offered === JSON.stringify([options, chosen])) return;
      offered = JSON.stringify([options, chosen]);
      select.replaceChildren(...options.map(([value, text]) => element("option", { value }, text)));
      select.value = chosen;
    },
  };
}

/** A field for the parameter `find`, which narrows a page as one types. */
export function finder() {
  const input = textInput({ type: "search", "aria-label": "Find", placeholder: "Find a view or source" });
  input.addEventListener("input", () => amend({ find: input.value }));
  return {
    node: input,
    /**
     * @param {URLSearchParams} query
     * @returns {(name: string) => boolean} Whether a name matches.
     */
    follow(query) {
      const wanted = query.get("find") ?? "";
      if (input.value !== wanted) input.value = wanted;
      return (name) => name.toLowerCase().includes(wanted.trim().toLowerCase());
    },
  };
}

/**
 * @param {string} label
 * @param {string} href
 * @param {boolean} isCurrent
 */
export const tab = (label, href, isCurrent) => element("a", { href, "aria-current": isCurrent && "page" }, label);
