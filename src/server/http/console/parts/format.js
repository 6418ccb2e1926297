// Measurements in words. What is not known is a dash. The values of rows never pass through here.

/** @typedef {(measure: number | null | undefined) => string} Format */

/**
 * @param {(measure: number) => string} format
 * @returns {Format}
 */
const ifKnown = (format) => (measure) => (measure === null || measure === undefined ? "–" : format(measure));

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const TENTHS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

export const whole = ifKnown(WHOLE.format);

export const amount = ifKnown((number) => (number < 100 ? TENTHS : WHOLE).format(number));

export const size = ifKnown((bytes) => {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${amount(bytes / 1024 ** power)} ${units[power]}`;
});

export const duration = ifKnown((ms) => {
  if (ms < 1000) return `${amount(ms)} ms`;
  if (ms < 120_000) return `${amount(ms / 1000)} s`;
  if (ms < 7_200_000) return `${amount(ms / 60_000)} min`;
  return `${amount(ms / 3_600_000)} h`;
});

export const percent = ifKnown((fraction) => `${amount(fraction * 100)}%`);

export const ratio = ifKnown((number) => `${number.toFixed(2)}×`);

/**
 * @param {number} number
 * @param {string} noun
 */
export const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

/**
 * In the browser's time zone.
 * @param {number} ms Since 1970.
 */
export const timeOfDay = (ms) => new Date(ms).toLocaleTimeString("en-GB");

/** @param {number[]} tasks */
export const taskList = (tasks) => tasks.map((task) => `#${task}`).join(", ") || "–";
