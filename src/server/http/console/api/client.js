// Calls to /v1. Paths are relative, so that a proxy can serve the console under a prefix.

import { askForToken, token } from "./token.js";

/**
 * @typedef {object} Call
 * @property {Record<string, string | number | null | undefined>} [query] Empty values are left out.
 * @property {object} [body] Makes it a POST.
 * @property {AbortSignal} [signal]
 * @property {number} [patienceMs] For the whole answer.
 */

export class Problem extends Error {
  /**
   * @param {number} status 0 if there was no answer.
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  get isWorthRetrying() {
    return [0, 502, 503].includes(this.status);
  }
}

/**
 * Any other error is a bug, and is thrown on.
 * @param {unknown} error
 */
export function asProblem(error) {
  if (error instanceof Problem) return error;
  throw error;
}

export const noAnswer = () => new Problem(0, "the instance does not answer");

/**
 * @param {string} path
 * @param {Call} options
 * @returns {Promise<Response>}
 */
async function call(path, { query = {}, body, signal, patienceMs }) {
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value) search.set(name, String(value));
  }
  const headers = new Headers();
  if (token !== null) headers.set("Authorization", `Bearer ${token}`);
  if (body) headers.set("Content-Type", "application/json");
  const limits = signal ? [signal] : [];
  if (patienceMs) limits.push(AbortSignal.timeout(patienceMs));
  const response = await fetch(`v1/${path}?${search}`, {
    method: body ? "POST" : "GET",
    headers,
    body: JSON.stringify(body),
    signal: AbortSignal.any(limits),
    cache: "no-store",
  }).catch(() => Promise.reject(noAnswer()));
  if (response.ok) return response;
  if (response.status === 401) return askForToken();
  const problem = await response.json().catch(() => null);
  throw new Problem(response.status, problem?.detail ?? `the answer was HTTP ${response.status}`);
}

/**
 * @param {string} path
 * @param {Call} options
 */
export async function getText(path, options) {
  const response = await call(path, options);
  return response.text().catch(() => Promise.reject(noAnswer()));
}

/**
 * Not for rows, whose numbers it would round.
 * @param {string} path
 * @param {Call} options
 */
export async function getJson(path, options) {
  const text = await getText(path, options);
  try {
    return JSON.parse(text);
  } catch {
    throw new Problem(502, "the answer is not JSON, so it may be a proxy's");
  }
}

/**
 * An answer's whole lines, as they arrive. Leaving the loop closes the connection.
 * @param {string} path
 * @param {Call} options
 * @returns {AsyncGenerator<string[]>}
 */
export async function* lines(path, options) {
  const { body } = await call(path, options);
  if (body === null) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  try {
    for (;;) {
      const { done, value } = await reader.read().catch(() => Promise.reject(noAnswer()));
      if (done) return;
      const found = value.split("\n");
      found[0] = unfinished + found[0];
      unfinished = found.pop() ?? "";
      yield found;
    }
  } finally {
    // It fails if the connection is gone already.
    reader.cancel().catch(() => {});
  }
}

/**
 * @param {number} ms
 * @returns {Promise<void>}
 */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
