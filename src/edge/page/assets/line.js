// Standing in line: joining, polling and riding out failures. The page and the app script share it.
import { work } from './worker.js';

/** @type {Worker | undefined} */
let worker;

/**
 * @param {object} job
 * @returns {Promise<number>}
 */
const delegate = (job) => new Promise((done) => {
  const { port1, port2 } = new MessageChannel();
  worker ??= new Worker(URL.createObjectURL(new Blob([`(${work})()`], { type: 'text/javascript' })));
  port1.onmessage = ({ data }) => {
    port1.close();
    done(data);
  };
  worker.postMessage(job, [port2]);
});

/** @type {(value?: unknown) => void} */
let wake = () => {};

/**
 * The worker keeps time in a background tab; the page's own timer covers a site that forbids workers.
 * @param {number} ms
 */
export const sleep = (ms) => new Promise((done) => {
  wake = done;
  setTimeout(done, ms);
  delegate({ ms }).then(done, () => {});
});

// Timers stand still while a phone is locked, so a fan who comes back is brought up to date at once.
addEventListener('online', () => wake());
addEventListener('visibilitychange', () => document.hidden || wake());

/**
 * Follows the line until the fan is in, cannot join, or `show` returns true.
 * @param {Status} status
 * @param {(action: string, init: RequestInit) => Promise<Response>} send
 * @param {(status: Status, offline: boolean) => boolean | undefined} show
 * @returns {Promise<'admitted' | 'cookies' | 'refused' | undefined>}
 */
export async function follow(status, send, show) {
  let failures = 0;
  let joins = 0;
  let delay = status.state === 'outside' ? 0 : status.poll_after_ms;
  // One failure is not worth a fan's worry.
  while (!show(status, failures > 1)) {
    if (status.state === 'admitted') return 'admitted';
    // Joining again and again without being known: the token is not coming back.
    if (joins > 2 && status.state === 'outside') return 'cookies';
    await sleep(delay);
    if (show(status, failures > 1)) return;
    const joining = status.state === 'outside';
    let asked = 0;
    try {
      const { challenge } = status;
      const proof = joining && challenge && `${challenge.value}:${await delegate(challenge)}`;
      const response = await send(joining ? '/join' : '', {
        method: joining ? 'POST' : 'GET',
        headers: proof ? { 'Anteroom-Proof': proof } : {},
        signal: AbortSignal.timeout?.(15000),
      });
      if ([401, 403, 404].includes(response.status)) return 'refused';
      asked = Number(response.headers.get('Retry-After')) * 1000;
      const answer = await response.json();
      if (!answer.state) throw answer;
      status = answer;
      failures = 0;
      if (status.state !== 'outside') joins = joining ? joins + 1 : 0;
      delay = status.state === 'outside' ? 1000 : status.poll_after_ms || 30000;
    } catch {
      // With jitter, so that a crowd does not come back as one.
      delay = Math.max(asked || 0, Math.min(++failures, 5) * 1000) * (1 + Math.random() / 2);
    }
  }
}
