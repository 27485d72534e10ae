// The middle of a sale: for every 100 reads of the stock, 20 polls and one order.
import http from 'k6/http';
import { Fan } from './lib/fan.js';
import { expecting, newClient, setting, site, thresholds } from './lib/site.js';

const RATE = setting('RATE', 500);
const SECONDS = setting('SECONDS', 60);
const STOCK_PATH = setting('STOCK_PATH', site.sale);
const POOL = setting('POOL', 'balcony');

/** `perHundred` for each 100 reads, with enough users for iterations that take up to `slowest` seconds. */
function steadily(exec, perHundred, slowest) {
  const rate = Math.round(RATE * perHundred);
  const preAllocatedVUs = Math.ceil((rate / 100) * slowest) + 1;
  return { executor: 'constant-arrival-rate', exec, rate, timeUnit: '100s', duration: `${SECONDS}s`, preAllocatedVUs };
}

export const options = {
  scenarios: { reads: steadily('read', 100, 0.5), polls: steadily('poll', 20, 0.5), orders: steadily('order', 1, 30) },
  thresholds: { ...thresholds('stock', 'poll', 'order'), orders_accepted: ['count>0'] },
};

export function read() {
  http.get(site.url + STOCK_PATH, expecting('stock', newClient(), 200));
}

let poller;

export function poll() {
  const status = poller ? poller.poll() : (poller = new Fan()).join();
  if (status.state === 'admitted') {
    poller.leave();
    poller = undefined;
  }
}

export function order() {
  const fan = new Fan();
  if (fan.queue(25)) fan.finish(fan.order(POOL, 1), site.payPath);
  fan.leave();
}
