// The overviews seen since the tab opened, which the charts are drawn from.

const KEPT_MS = 10 * 60 * 1000;
/** Rates are taken over this many samples, since a crowd arrives unevenly from second to second. */
const RATE_SAMPLES = 5;

/**
 * @typedef {{ joining: number, admitted: number, givingUp: number }} Flow
 * @typedef {Pick<Overview, 'rooms' | 'sales' | 'limits' | 'denied' | 'upstreams'>} Figures
 * @typedef {Figures & { at: number, flows: Record<string, Flow | undefined> }} Sample
 */

/** @type {Sample[]} */
export const samples = [];

/** @param {Overview} overview */
export function record({ rooms, sales, limits, denied, upstreams }) {
  const at = Date.now();
  const earlier = samples.at(-RATE_SAMPLES) ?? samples.at(0);
  const flows = Object.entries(rooms).map(([name, room]) => {
    const before = earlier?.rooms[name];
    return [name, room && before ? flow(before, room, (at - earlier.at) / 1000) : undefined];
  });
  samples.push({ at, rooms, sales, limits, denied, upstreams, flows: Object.fromEntries(flows) });
  while (samples[0].at < at - KEPT_MS) samples.shift();
}

/** @type {(before: RoomReport, now: RoomReport, seconds: number) => Flow} */
function flow(before, now, seconds) {
  // A reset takes the totals back to zero.
  const joined = Math.max(0, now.joined_total - before.joined_total);
  const admitted = Math.max(0, now.admitted_total - before.admitted_total);
  // Most who give up just close the tab: they are whoever joined, and is neither in nor still waiting.
  const vanished = joined - admitted - (now.waiting - before.waiting);
  const left = Math.max(0, vanished, now.left_total - before.left_total);
  return { joining: joined / seconds, admitted: admitted / seconds, givingUp: left / seconds };
}
