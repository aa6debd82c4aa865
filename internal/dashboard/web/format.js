/** @typedef {(value: number | null | undefined) => string} Format */

const none = '–';
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const small = new Intl.NumberFormat('en', { maximumFractionDigits: 2 });

/** @type {Format} */
export const amount = (value) => (value == null ? none : (value < 1 ? small : compact).format(value));

/** @type {Format} */
export const whole = (value) => (value == null ? none : value.toLocaleString('en'));

/** @type {Format} */
export const percent = (value) => (value == null ? none : `${Math.round(value * 100)}%`);

/** @type {Format} */
export function seconds(value) {
  if (value == null) return none;
  return value < 0.9995 ? `${amount(Number((value * 1000).toFixed(value < 0.01 ? 1 : 0)))} ms` : `${amount(value)} s`;
}

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(Math.floor(Math.log10(Math.max(value, 1)) / 3), 4);
  return `${amount(value / 1000 ** power)} ${['B', 'kB', 'MB', 'GB', 'TB'][power]}`;
}

/** The distance between a time and now, such as 5m. @param {string} time */
export function span(time) {
  const s = Math.abs(Date.now() - Date.parse(time)) / 1000;
  if (s < 60) return `${Math.floor(s)}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m`;
  return s < 172_800 ? `${Math.floor(s / 3600)}h` : `${Math.round(s / 86_400)}d`;
}

/** @param {number} unix @param {boolean} [precise] */
export const clock = (unix, precise) => new Date(unix * 1000).toLocaleTimeString([], { timeStyle: precise ? 'medium' : 'short' });

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? '' : 's'}`;

/** Removes a terminal's colour codes. @param {string} text */
export const uncoloured = (text) => text.replace(/\x1b\[[0-?]*[ -/]*[@-~]/g, '');

/** @param {string} text */
export const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** Splits a command line at blanks outside quotes. @param {string} line */
export const shellWords = (line) => (line.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? []).map((word) => word.replace(/"([^"]*)"|'([^']*)'/g, '$1$2'));
