// One fan, who uses the room's JSON API and keeps to the pace that it sets.
import { check, sleep } from 'k6';
import http from 'k6/http';
import { Counter, Trend } from 'k6/metrics';
import { expecting, fill, newClient, site } from './site.js';

const ACCEPTED = { min: 200, max: 399 };
const STATES = ['before_open', 'waiting', 'admitted', 'sold_out', 'closed'];

const admitted = new Counter('fans_admitted');
const waited = new Trend('time_in_line', true);
const accepted = new Counter('orders_accepted');

export class Fan {
  constructor() {
    this.headers = { ...newClient(), 'Anteroom-Token': 'new' };
  }

  send(name, method, path, statuses, body = null, headers = {}) {
    const params = expecting(name, { ...this.headers, ...headers }, ...statuses);
    // A jar of its own, or k6 would hand this fan the cookies of the last one.
    this.jar ??= new http.CookieJar();
    const response = http.request(method, site.url + path, body, { ...params, jar: this.jar });
    this.headers['Anteroom-Token'] = response.headers['Anteroom-Token'] ?? this.headers['Anteroom-Token'];
    return response;
  }

  /** Opens a gated page as a browser does: it is either the page or the waiting page. */
  open(path) {
    this.send('page', 'GET', path, [200, 429], null, { Accept: 'text/html' });
  }

  join() {
    return status(this.send('join', 'POST', `${site.room}/join`, [200]));
  }

  poll() {
    return status(this.send('poll', 'GET', site.room, [200]));
  }

  leave() {
    this.send('leave', 'POST', `${site.room}/leave`, [204]);
  }

  /** Joins, and waits for at most `seconds`. Returns whether the fan got in. */
  queue(seconds) {
    const joined = Date.now();
    let now = this.join();
    while (now.state === 'waiting' || now.state === 'before_open') {
      if (Date.now() + now.poll_after_ms > joined + seconds * 1000) return false;
      sleep(now.poll_after_ms / 1000);
      now = this.poll();
    }
    if (now.state !== 'admitted') return false;
    admitted.add(1);
    waited.add(Date.now() - joined);
    return true;
  }

  /** The shop's answer if it took the order, or null. */
  order(pool, quantity) {
    const body = fill(site.orderBody, { pool, quantity });
    const response = this.send('order', 'POST', site.orderPath, [ACCEPTED, 409], body, { 'Content-Type': site.orderType });
    if (response.status < ACCEPTED.min || response.status > ACCEPTED.max) return null;
    accepted.add(1);
    return response;
  }

  /** Pays or cancels, as `path` says. An empty path leaves the order as it is. */
  finish(order, path) {
    if (!order || !path) return;
    const id = encodeURIComponent(order.json(site.orderId));
    this.send('finish', 'POST', fill(path, { id }), [ACCEPTED]);
  }
}

function status(response) {
  const body = response.status === 200 ? response.json() : {};
  check(body, { 'the fan has a place': ({ state }) => STATES.includes(state) });
  return body;
}
