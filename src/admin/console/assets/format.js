// Numbers and times as the console writes them.

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const fine = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium' });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short' });

/** @typedef {(value: number | null | undefined) => string} Format */

/** @type {(write: (value: number) => string) => Format} */
const orDash = (write) => (value) => (typeof value === 'number' ? write(value) : '–');

export const count = orDash(whole.format);
export const compact = orDash(short.format);
export const rate = orDash((value) => `${(value < 10 ? fine : whole).format(value)}/s`);
export const latency = orDash((ms) =>
  ms >= 1000 ? `${fine.format(ms / 1000)} s` : `${(ms < 10 ? fine : whole).format(ms)} ms`,
);
export const duration = orDash((seconds) => {
  if (seconds < 90) return `${whole.format(seconds)} s`;
  if (seconds < 5400) return `${whole.format(seconds / 60)} min`;
  return seconds < 172800 ? `${fine.format(seconds / 3600)} h` : `${whole.format(seconds / 86400)} days`;
});

/**
 * In local time, with the date unless it is today.
 * @param {string | number} when
 */
export function moment(when) {
  const date = new Date(when);
  if (Number.isNaN(date.getTime())) return `${when}`;
  return (date.toDateString() === new Date().toDateString() ? clock : calendar).format(date);
}

/** @param {unknown} value A configuration value. */
export function setting(value) {
  if (value === null || value === undefined) return 'not set';
  if (typeof value === 'number') return value.toLocaleString('en');
  return typeof value === 'string' && value ? value : JSON.stringify(value);
}

/** @type {(number: number, noun: string) => string} */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;
