// A steady stream of whole visits for a long time. Orders are cancelled, so the stock lasts.
import { sleep } from 'k6';
import execution from 'k6/execution';
import { Fan } from './lib/fan.js';
import { setting, site, thresholds } from './lib/site.js';

const RATE = setting('RATE', 5);
const SECONDS = setting('SECONDS', 3600);
const POOL = setting('POOL', 'balcony');
const PATIENCE_SECONDS = 60;

const demands = thresholds('join', 'order');

export const options = {
  scenarios: {
    soak: {
      executor: 'constant-arrival-rate',
      rate: Math.round(RATE * 60),
      timeUnit: '1m',
      duration: `${SECONDS}s`,
      preAllocatedVUs: Math.ceil(RATE * (PATIENCE_SECONDS + 5)),
      gracefulStop: `${PATIENCE_SECONDS + 5}s`,
    },
  },
  thresholds: {
    ...demands,
    // A slow decline would hide in the whole run's figures, so the last fifth is held to them by itself.
    'http_req_duration{part:end}': demands['http_req_duration{name:order}'],
    'http_req_failed{part:end}': demands.http_req_failed,
    'orders_accepted{part:end}': ['count>0'],
    dropped_iterations: ['count==0'],
  },
};

export default function () {
  execution.vu.metrics.tags.part = execution.scenario.progress < 0.8 ? 'start' : 'end';
  const fan = new Fan();
  if (fan.queue(PATIENCE_SECONDS)) {
    const order = fan.order(POOL, 1);
    sleep(1 + Math.random() * 2);
    fan.finish(order, site.cancelPath);
  }
  fan.leave();
}
