// config/pretix.toml in front of pretix itself. Run with `make pretix`.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';

import { heading, launch, newPage, shows } from '../browser/support/browser.js';
import { Gateway, listen, until } from '../browser/support/gateway.js';

const QUOTA = '2';
process.env.PRETIX_TOKEN = 'token-for-the-mirror';

/** The shipped file, with this test's addresses, a room for one and a small hall. */
const configuration = (shop) =>
  readFileSync('config/pretix.toml', 'utf8')
    .replace(/^listen = .*?^token = .*?$/ms, '')
    .replaceAll('http://127.0.0.1:8345', shop)
    .replace('max_active = 100', 'max_active = 1')
    .replace('hall = 500', `hall = ${QUOTA}`);

async function startPretix(t, url, publicUrl) {
  const folder = mkdtempSync(join(tmpdir(), 'anteroom-pretix-'));
  const options = { env: { ...process.env, QUOTA }, stdio: 'inherit' };
  const pretix = spawn('scripts/pretix', ['serve', new URL(url).port, publicUrl, folder], options);
  const closed = once(pretix, 'close');
  t.after(async () => {
    pretix.kill();
    await closed;
    rmSync(folder, { recursive: true });
  });
  // It listens at once, and answers when Django has loaded.
  await until('pretix answers', () => fetch(`${url}/demo/gig/`).then(({ ok }) => ok, () => false));
}

test('a fan waits in line, buys the last tickets from pretix, and the sale shows the sell-out', async (t) => {
  const shop = await listen();
  shop.stop();
  const [gateway, browser] = await Promise.all([Gateway.serve(configuration(shop.url)), launch()]);
  t.after(() => gateway.stop());
  await startPretix(t, shop.url, gateway.url);
  const hallBecomes = (counts) =>
    until(`the hall is ${counts}`, async () => {
      const { available, held, sold } = (await gateway.admin('GET', 'sales/gig')).pools.hall;
      return `${[available, held, sold]}` === `${counts}`;
    });
  await hallBecomes([2, 0, 0]);

  const [buyer, latecomer] = [await newPage(t, browser), await newPage(t, browser)];
  t.after(() => browser.close());
  const inside = await gateway.fill('gig');
  for (const page of [buyer, latecomer]) {
    assert.equal((await page.goto(`${gateway.url}/demo/gig/`)).status(), 429);
    await heading(page, 'You’re in line');
  }
  await buyer.screenshot({ path: 'test-results/pretix-line.png' });
  await inside.leave();

  await buyer.locator('input[name=item_1]').fill(QUOTA);
  await buyer.locator('#btn-add-to-cart').click();
  await hallBecomes([0, 2, 0]);
  await buyer.getByRole('button', { name: 'Continue with order process' }).click();
  await buyer.locator('input[name=email]').fill('fan@example.org');
  await buyer.getByRole('button', { name: 'Continue' }).click();
  await buyer.getByRole('button', { name: 'Submit registration' }).click();
  await buyer.waitForURL(/\/demo\/gig\/order\//);
  await shows(buyer, 'main', 'Your order has been processed successfully');
  await buyer.screenshot({ path: 'test-results/pretix-order.png' });

  await hallBecomes([0, 0, 2]);
  await shows(latecomer, 'h1', /sold out/i);
  await latecomer.screenshot({ path: 'test-results/pretix-sold-out.png' });
});
