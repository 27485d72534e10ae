// More fans than tickets, all after one pool. Every ticket must be sold, and none twice.
// It needs the sale to itself (`anteroom demo --fans 0`), with `publish = true`.
import { check, fail, sleep } from 'k6';
import http from 'k6/http';
import { Counter } from 'k6/metrics';
import { Fan } from './lib/fan.js';
import { expecting, newClient, setting, site, thresholds } from './lib/site.js';

const FANS = setting('FANS', 300);
const SECONDS = setting('SECONDS', 120);
const POOL = setting('POOL', 'pit');
/** The published counts may be this far behind. */
const SNAPSHOT_SECONDS = 2;

/** Tickets that fans were given, less those that there were. */
const oversold = new Counter('tickets_oversold');

export const options = {
  scenarios: { race: { executor: 'per-vu-iterations', vus: FANS, iterations: 1, maxDuration: `${SECONDS + 30}s` } },
  thresholds: { ...thresholds('poll', 'order'), checks: ['rate==1'], tickets_oversold: ['count==0'] },
};

function available() {
  const response = http.get(site.url + site.sale, expecting('stock', newClient(), 200));
  const count = response.status === 200 ? response.json().pools[POOL]?.available : undefined;
  return count ?? fail(`${site.sale} gives no count for the pool ${POOL}: ${response.status} ${response.body}`);
}

export function setup() {
  const tickets = available();
  if (tickets === 0 || tickets >= FANS) fail(`${POOL} has ${tickets} left: a race needs some, and fewer than FANS`);
  return { tickets };
}

export default function () {
  const fan = new Fan();
  const order = fan.queue(SECONDS) && fan.order(POOL, 1);
  if (order) oversold.add(1);
  fan.finish(order, site.payPath);
  fan.leave();
}

export function teardown({ tickets }) {
  oversold.add(-tickets);
  sleep(SNAPSHOT_SECONDS);
  check(available(), { 'the pool is sold out': (left) => left === 0 });
}
