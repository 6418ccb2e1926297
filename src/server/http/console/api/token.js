// Asks for the bearer token, and keeps it for as long as the tab is open.
// A change of token reloads the page, so that nothing which the last one could read stays on it.

import { byId } from "../parts/dom.js";

/** A proxy can serve several applications from one origin. */
const STORED_AS = `viewstream-token ${location.pathname}`;

/** @type {string | null} */
export const token = sessionStorage.getItem(STORED_AS);

const form = byId("sign-in");
const input = /** @type {HTMLInputElement} */ (byId("token"));
const signOut = byId("sign-out");

form.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem(STORED_AS, input.value.trim());
  location.reload();
});

signOut.hidden = token === null;
signOut.addEventListener("click", () => {
  sessionStorage.removeItem(STORED_AS);
  location.reload();
});

/** @returns {Promise<never>} It never settles, since an answer reloads the page. */
export function askForToken() {
  byId("refusal").hidden = token === null;
  form.hidden = false;
  input.focus();
  return new Promise(() => {});
}
