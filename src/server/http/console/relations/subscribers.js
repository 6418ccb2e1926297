// A browser has six connections to a server for all its tabs, and a subscription keeps one for as long as it lasts.
// So tabs tell each other of their subscriptions, and the oldest gives way before the others' requests would starve.

export const MAX_SUBSCRIPTIONS = 3;

/** Web Locks would be simpler, but a page that is served over plain HTTP has none. */
const channel = new BroadcastChannel("viewstream-subscriptions");

/**
 * Announces a subscription, which lasts until `ended`.
 * @param {AbortSignal} ended
 * @param {() => void} giveWay Called when there are enough newer ones.
 */
export function announce(ended, giveWay) {
  const own = { id: Math.random(), startedAt: Date.now() };
  const newer = new Set();

  /** @param {MessageEvent<typeof own & {isOpen: boolean}>} message */
  function hear({ data: { id, startedAt, isOpen } }) {
    if (isOpen && startedAt >= own.startedAt) newer.add(id);
    else newer.delete(id);
    if (newer.size >= MAX_SUBSCRIPTIONS) giveWay();
  }

  const withdraw = () => channel.postMessage({ ...own, isOpen: false });
  channel.addEventListener("message", hear, { signal: ended });
  addEventListener("pagehide", withdraw, { signal: ended });
  ended.addEventListener("abort", withdraw);
  channel.postMessage({ ...own, isOpen: true });
}
