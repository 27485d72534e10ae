// Signing in, the poll, and the page as a whole.
import { rollBack } from './actions.js';
import { alerts } from './alerts.js';
import { ApiError, read, token } from './api.js';
import { byId, draw, h } from './dom.js';
import { gatewaysPanel, historyPanel } from './fleet.js';
import { moment, plural } from './format.js';
import { action, badge } from './parts.js';
import { roomPanel } from './rooms.js';
import { record, samples } from './samples.js';
import { salePanel } from './stock.js';
import { clientsPanel, denyPanel, limitsPanel, upstreamPanel } from './traffic.js';

const POLL_MS = 1000;
/** A reloaded file makes no new version, so the settings are also read this often. */
const SETTINGS_MS = 5000;

/** @type {Model | undefined} */
let model;
let settingsAt = 0;
let failure = '';
let timer = 0;
// Each poll starts a new round, and an answer to an older one is dropped.
let round = 0;

/** @param {Model} model */
function masthead(model) {
  const { caller, gateways, redis, config_version } = model.overview;
  const [latest] = model.history;
  return h('header', {},
    h('h1.brand', {}, h('img', { src: 'console/icon.svg', alt: '' }), 'Anteroom'),
    h('p.facts', {},
      failure ? badge('bad', 'Not live') : badge('good', 'Live'),
      h('span', {}, plural(gateways.length, 'gateway')),
      redis !== 'none' && h('span', {}, `Redis ${redis}`),
      h('span', {}, `Configuration version ${config_version}`),
    ),
    h('div.tools', {},
      h('span.kind', {}, caller.name === caller.role ? caller.name : `${caller.name} · ${caller.role}`),
      latest && action(model, 'Undo last change', () => rollBack(latest.version)),
      h('button', { type: 'button', onclick: () => signOut('') }, 'Sign out'),
    ),
  );
}

/** @param {Model} model */
function dashboard(model) {
  const { rooms, sales, upstreams } = model.overview;
  const notices = [...alerts(model.overview)];
  if (failure) notices.unshift(['bad', `${failure} These figures are from ${moment(samples[samples.length - 1].at)}.`]);
  return h('main', {},
    h('div.alerts', {}, notices.map(([tone, text]) => h(`p.${tone}`, {}, text))),
    Object.keys(rooms).map((name) => roomPanel(model, name)),
    Object.keys(sales).map((name) => salePanel(model, name)),
    h('div.columns', { key: 'columns' },
      h('div', {}, Object.keys(upstreams).map(upstreamPanel), historyPanel(model), gatewaysPanel(model)),
      h('div', {}, limitsPanel(model), clientsPanel(model), denyPanel(model)),
    ),
  );
}

function render() {
  byId('gate').hidden = Boolean(model);
  draw(byId('app'), model ? [masthead(model), dashboard(model)] : []);
}

/** @returns {Promise<Model>} */
async function load() {
  /** @type {Overview} */
  const overview = await read('overview');
  if (overview.config_version === model?.overview.config_version && Date.now() - settingsAt < SETTINGS_MS) {
    return { ...model, overview };
  }
  // The history is in Redis, and the console is needed most when Redis is down.
  const known = { history: model?.history ?? [] };
  const [settings, { history }] = await Promise.all([read('config'), read('config/history?limit=20').catch(() => known)]);
  settingsAt = Date.now();
  return { overview, settings, history };
}

async function poll() {
  clearTimeout(timer);
  const mine = ++round;
  const outcome = await load().catch((/** @type {Error} */ error) => error);
  if (mine !== round) return;
  if (outcome instanceof ApiError && outcome.status === 401) return signOut(outcome.message);
  timer = setTimeout(poll, POLL_MS);
  failure = outcome instanceof Error ? outcome.message : '';
  if (!(outcome instanceof Error)) {
    model = outcome;
    record(model.overview);
  }
  byId('sign-in-error').textContent = failure;
  render();
}

/** @param {string} reason */
function signOut(reason) {
  round++;
  clearTimeout(timer);
  token.clear();
  model = undefined;
  /** @type {HTMLDialogElement} */ (byId('change')).close();
  byId('sign-in-error').textContent = reason;
  render();
  byId('token').focus();
}

byId('sign-in').onsubmit = (event) => {
  event.preventDefault();
  const field = /** @type {HTMLInputElement} */ (byId('token'));
  token.set(field.value.trim());
  field.value = '';
  poll();
};
addEventListener('changed', poll);
addEventListener('redraw', render);

if (token.get()) poll();
else signOut('');
