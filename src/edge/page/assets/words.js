// A status in the fan's words. view.rs says the same for a browser without JavaScript.

/** The page's language with the fan's own region, which decides how times and numbers look. */
export const locale = navigator.languages.find((tag) => tag.startsWith(LANGUAGE)) ?? LANGUAGE;

/** @type {(key: string, ...values: (string | number)[]) => string} */
export const say = (key, ...values) =>
  (TEXT[key] ?? '').replace(/\{(\d)}/g, (_, index) => values[index].toLocaleString(locale));

/**
 * The name of the heading.
 * @param {Status} status
 */
export function viewOf({ state, paused, pause_reason, challenge }) {
  if (state === 'outside') return challenge ? 'checking' : 'joining';
  if (state !== 'waiting') return state;
  if (pause_reason === 'all_held') return pause_reason;
  return paused || pause_reason ? 'paused' : state;
}

/** @type {(view: string, status: Status) => string} */
export const leadOf = (view, { pause_reason }) =>
  say(view === 'paused' && (pause_reason ?? 'operator') !== 'operator' ? 'paused_busy' : `${view}_lead`);

/**
 * Rounded outwards, so that the range shown holds the range given.
 * @param {Status} status
 */
export function waitOf({ wait_seconds }) {
  if (!wait_seconds) return say('wait_unknown');
  const [low, high] = wait_seconds;
  const unit = low >= 7200 ? 3600 : 60;
  const key = low < 60 ? 'wait_under' : unit > 60 ? 'wait_hours' : 'wait_minutes';
  return say(key, Math.floor(low / unit), Math.floor(high / unit) + 1);
}
