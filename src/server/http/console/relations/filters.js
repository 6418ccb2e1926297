// The forms that choose rows: by a condition, or by a key.
// Each shows what the address says is in force, and warns while its fields have been edited to something else.

import { form, labelled, textInput } from "../parts/controls.js";
import { element, show } from "../parts/dom.js";
import { badge } from "../parts/labels.js";

/**
 * @param {string} action The button's text.
 * @param {{label: string, placeholder?: string}[]} fields
 * @param {(values: string[]) => void} submitted
 */
function filterForm(action, fields, submitted) {
  const inputs = fields.map(({ placeholder }) => textInput({ placeholder }));
  const warning = element("span", { class: "unapplied", role: "status" });
  const node = form(
    action,
    () => submitted(inputs.map(({ value }) => value)),
    fields.map(({ label }, index) => labelled(label, inputs[index])),
    element("button", { type: "submit" }, action),
    warning,
  );
  /** @type {string[]} */
  let inForce = [];
  /** @type {string | null} */
  let followed = null;

  function warn() {
    const isEdited = inputs.some(({ value }, index) => value !== inForce[index]);
    show(warning, isEdited && badge("Not applied yet", "warn"));
  }

  node.addEventListener("input", warn);
  return {
    node,
    /**
     * Any change of address drops an edit.
     * @param {URLSearchParams} query
     * @param {string} parameter
     */
    follow(query, parameter) {
      if (followed === query.toString()) return;
      followed = query.toString();
      for (const [index, input] of inputs.entries()) input.value = query.getAll(parameter)[index] ?? "";
      // As the fields have them, since a field drops line breaks.
      inForce = inputs.map(({ value }) => value);
      warn();
    },
  };
}

/**
 * @param {import("../api/types.js").View} view
 * @param {(where: string) => void} submitted
 */
export function whereForm({ columns }, submitted) {
  const field = { label: "Where", placeholder: `${columns[0].name} IS NOT NULL` };
  const made = filterForm("Filter", [field], ([where]) => submitted(where));
  made.node.classList.add("wide");
  return made;
}

/**
 * @param {string[]} key Its columns.
 * @param {(values: string[]) => void} submitted
 */
export function keyForm(key, submitted) {
  const fields = key.map((label) => ({ label }));
  return filterForm("Look up", fields, submitted);
}

/**
 * Null if the key cannot be in a path. A browser resolves `.` and `..`, however they are encoded.
 * @param {string[]} key
 */
export function keyPath(key) {
  return key.some((part) => part === "." || part === "..") ? null : key.map(encodeURIComponent).join("/");
}
