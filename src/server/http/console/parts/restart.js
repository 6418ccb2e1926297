// Pages are updated every second. This picks out the updates that call for new work, such as a read.

/** @param {AbortSignal} closed Ends the work for good. */
export function restarter(closed) {
  /** @type {string | null} */
  let startedFor = null;
  let running = new AbortController();
  /** @type {(signal: AbortSignal) => void} */
  let work = () => {};

  function again() {
    running.abort();
    running = new AbortController();
    work(AbortSignal.any([closed, running.signal]));
  }

  return {
    again,
    /**
     * Unless the inputs are as they were last time, ends the work under way and starts this.
     * @param {unknown} inputs
     * @param {(signal: AbortSignal) => void} start
     */
    ifChanged(inputs, start) {
      if (JSON.stringify(inputs) === startedFor) return;
      startedFor = JSON.stringify(inputs);
      work = start;
      again();
    },
  };
}
