// Finds the rate at which a backend's p99 turns upward, and recommends a room that stays at 70% of it.
// It doubles the rate until the turn, then halves the gap, so the backend is overloaded only briefly.
import http from 'k6/http';
import { Gauge } from 'k6/metrics';
import { expecting, newClient, setting, site } from './lib/site.js';

const PROBE_PATH = setting('PROBE_PATH', '/api/event');
const START_RATE = setting('START_RATE', 20);
const MAX_RATE = setting('MAX_RATE', 2000);
const STEP_SECONDS = setting('STEP_SECONDS', 10);
/** The p99 has turned once it is this many times the first step's, and NOISE_MS above it. */
const TURN = setting('TURN', 3);
const VISIT_REQUESTS = setting('VISIT_REQUESTS', 20);
const VISIT_SECONDS = setting('VISIT_SECONDS', 180);
const NOISE_MS = 50;
const HALVINGS = 3;
const SAFE_SHARE = 0.7;

const capacity = new Gauge('capacity_per_second');

export const options = {
  scenarios: { search: { executor: 'shared-iterations', vus: 1, iterations: 1, maxDuration: '1h' } },
  thresholds: { capacity_per_second: ['value>0'] },
};

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The p99 at this rate. Requests go out on time whether or not earlier ones were answered. */
async function p99At(rate) {
  const started = Date.now();
  const answers = [];
  while (answers.length < rate * STEP_SECONDS) {
    const early = started + (answers.length * 1000) / rate - Date.now();
    if (early > 0) await pause(early);
    answers.push(http.asyncRequest('GET', site.url + PROBE_PATH, null, expecting('probe', newClient(), 200)));
  }
  if (Date.now() - started > 1100 * STEP_SECONDS) throw new Error(`this machine cannot send ${rate} requests a second`);

  const responses = await Promise.all(answers);
  if (responses.some(({ status }) => status === 429)) throw new Error(`${PROBE_PATH} is behind a limit or a room`);
  const times = responses.map(({ status, timings }) => (status === 200 ? timings.duration : Infinity));
  const p99 = times.sort((a, b) => a - b)[Math.ceil(times.length * 0.99) - 1];
  console.log(`${rate}/s: ${p99 === Infinity ? 'over 1% failed' : `p99 ${Math.round(p99)} ms`}`);
  return p99;
}

async function highestGoodRate() {
  const calm = await p99At(START_RATE);
  if (calm === Infinity) throw new Error(`${PROBE_PATH} fails at the lowest rate; check it, or lower START_RATE`);
  const copes = async (rate) => (await p99At(rate)) < Math.max(calm * TURN, calm + NOISE_MS);

  let good = START_RATE;
  let bad = Math.min(good * 2, MAX_RATE);
  while (await copes(bad)) {
    if (bad === MAX_RATE) throw new Error(`the p99 had not turned at ${MAX_RATE}/s; raise MAX_RATE`);
    [good, bad] = [bad, Math.min(bad * 2, MAX_RATE)];
  }
  for (let halving = 0; halving < HALVINGS; halving++) {
    const middle = Math.round((good + bad) / 2);
    [good, bad] = (await copes(middle)) ? [middle, bad] : [good, middle];
  }
  return good;
}

export default async function () {
  let rate = 0;
  try {
    rate = await highestGoodRate();
  } finally {
    // An error alone does not fail a k6 run, but this threshold does.
    capacity.add(rate);
  }
}

export function handleSummary({ metrics }) {
  const rate = metrics.capacity_per_second?.values.value;
  if (!rate) return { stdout: 'No capacity was found: see the error above.\n' };
  const visitsPerMinute = Math.max(1, Math.floor((60 * SAFE_SHARE * rate) / VISIT_REQUESTS));
  const stdout = `
The p99 turns above ${rate} requests a second. For visits of ${VISIT_REQUESTS} requests and ${VISIT_SECONDS} s, at ${SAFE_SHARE * 100}% of that:

admit = "${visitsPerMinute}/min"
max_active = ${Math.ceil((visitsPerMinute * VISIT_SECONDS) / 60)}
`;
  return { stdout };
}
