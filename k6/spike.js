// The opening minute: everyone loads the page within a few seconds, then waits in line.
import { sleep } from 'k6';
import { Fan } from './lib/fan.js';
import { setting, thresholds } from './lib/site.js';

const FANS = setting('FANS', 1000);
const RUSH_SECONDS = setting('RUSH_SECONDS', 5);
const SECONDS = setting('SECONDS', 60);
const PAGE_PATH = setting('PAGE_PATH', '/');

export const options = {
  scenarios: {
    spike: { executor: 'per-vu-iterations', vus: FANS, iterations: 1, maxDuration: `${RUSH_SECONDS + SECONDS + 30}s` },
  },
  thresholds: { ...thresholds('page', 'poll'), iterations: [`count==${FANS}`], fans_admitted: ['count>0'] },
};

export default function () {
  sleep(Math.random() * RUSH_SECONDS);
  const fan = new Fan();
  fan.open(PAGE_PATH);
  if (fan.queue(SECONDS)) {
    fan.open(PAGE_PATH);
    sleep(1 + Math.random() * 2);
  }
  fan.leave();
}
