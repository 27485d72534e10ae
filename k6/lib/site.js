// The site under test. The defaults fit `anteroom demo`; docs/load-testing.md lists every setting.
import http from 'k6/http';

/** A setting from `-e NAME=value` or the environment, of the same type as its default. */
export function setting(name, fallback) {
  const text = __ENV[name];
  if (text === undefined) return fallback;
  if (typeof fallback !== 'number') return text;
  if (!(Number(text) > 0)) throw new Error(`${name} must be a number above 0, not "${text}"`);
  return Number(text);
}

export const site = {
  url: setting('BASE_URL', 'http://127.0.0.1:8080').replace(/\/$/, ''),
  headers: JSON.parse(setting('HEADERS', '{}')),
  room: `/_anteroom/rooms/${setting('ROOM', 'tour')}`,
  sale: `/_anteroom/sales/${setting('SALE', 'tour')}`,
  orderPath: setting('ORDER_PATH', '/api/orders'),
  orderBody: setting('ORDER_BODY', '{"items":[{"sku":"{pool}","qty":{quantity}}]}'),
  orderType: setting('ORDER_TYPE', 'application/json'),
  orderId: setting('ORDER_ID', 'id'),
  payPath: setting('PAY_PATH', '/api/orders/{id}/pay'),
  cancelPath: setting('CANCEL_PATH', '/api/orders/{id}/cancel'),
};

const P99_MS = setting('P99_MS', 1000);

/** What every script demands: next to no failures, and quick answers of each named kind. */
export function thresholds(...kinds) {
  const quick = kinds.map((kind) => [`http_req_duration{name:${kind}}`, [`p(99)<${P99_MS}`]]);
  return { http_req_failed: ['rate<0.001'], checks: ['rate>0.999'], ...Object.fromEntries(quick) };
}

/** Replaces each `{name}` that `values` has. */
export function fill(template, values) {
  return template.replace(/\{(\w+)\}/g, (whole, name) => values[name] ?? whole);
}

/** Headers for a new client. Its address, from the range kept for load tests, counts only behind a trusted proxy. */
export function newClient() {
  const byte = () => Math.floor(Math.random() * 256);
  const fan = crypto.randomUUID();
  const own = Object.entries(site.headers).map(([name, value]) => [name, fill(value, { fan })]);
  return { 'X-Forwarded-For': `198.${18 + (byte() % 2)}.${byte()}.${byte()}`, ...Object.fromEntries(own) };
}

/** Request parameters under which only these statuses count as success. */
export function expecting(name, headers, ...statuses) {
  return { headers, redirects: 0, tags: { name }, responseCallback: http.expectedStatuses(...statuses) };
}
