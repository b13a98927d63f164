// The explorer in a real browser, against a devnet of real processes. Run it with .ci/explorer.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";

const MEMO = `<img src=x onerror="document.title='run'"><b>rent</b> &amp; bills`;

const dir = await mkdtemp(join(tmpdir(), "neurochain-explorer-"));
const devnet = spawn("neurochain", ["devnet", "up", "--dir", dir], {
  env: { ...process.env, NEUROCHAIN_EMPTY_BLOCK_MS: "600" },
  stdio: ["ignore", "pipe", "inherit"],
});
const devnetEnded = once(devnet, "exit");
process.on("exit", () => devnet.kill());
for await (const line of createInterface(devnet.stdout)) if (line.startsWith("ready")) break;
devnet.stdout.resume();

const layout = JSON.parse(await readFile(join(dir, "devnet.json"), "utf8"));
const [node, [alice, bob, carol]] = [layout.nodes[0], layout.accounts];
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
const page = await browser.newPage({ viewport: { width: 1200, height: 800 } });

/** Whatever the page did that it must not: an error, a breach of its policy, a request to another host. */
const faults = /** @type {string[]} */ ([]);
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (message) => /Failed to load resource/.test(message.text()) || faults.push(message.text()));
page.on("request", (request) => request.url().startsWith(`${node.http}/`) || faults.push(request.url()));

/** @type {(...words: string[]) => Promise<string>} */
const neurochain = (...words) =>
  new Promise((resolve, reject) =>
    execFile("neurochain", [...words, "--network", layout.network], (error, stdout) =>
      error ? reject(error) : resolve(stdout),
    ),
  );

/** @type {(to: string, amount: string, ...flags: string[]) => Promise<{id: string, height: number}>} */
const send = async (to, amount, ...flags) =>
  JSON.parse(
    await neurochain("wallet", "send", "--key", alice.key, "--to", to, "--amount", amount, "--json", ...flags),
  );

/** @param {string} name */
const card = (name) => page.getByRole("region", { name, exact: true });

/** @type {(name: string, text: string | RegExp) => Promise<void>} */
const shows = (name, text) => card(name).filter({ hasText: text }).waitFor();

/** @param {string} query */
async function search(query) {
  await page.getByRole("searchbox").fill(query);
  await page.getByRole("searchbox").press("Enter");
}

/** @param {string} name */
const screenshot = (name) =>
  page.screenshot({ path: join(process.env.SCREENSHOTS ?? dir, `${name}.png`), fullPage: true });

before(() => page.goto(node.http));

after(async () => {
  await browser.close();
  devnet.kill();
  await devnetEnded;
  await rm(dir, { recursive: true });
});

test("the shard is shown live", async () => {
  await shows("Validator set", "20,000 NRO");
  assert.equal(await card("Validator set").getByRole("meter").count(), 4);
  await shows("Channels", "Shard 1");
  const height = Number(await card("Height").locator(".figure").innerText());
  await card("Recent blocks")
    .getByRole("link", { name: String(height + 3), exact: true })
    .waitFor();
  await shows("Block time", /\d (ms|s)/);
});

test("a credited transfer has its timeline, and its memo stays text", async () => {
  const { id, height } = await send(bob.address, "1234.000001", "--memo", MEMO);
  await search(` ${id.toUpperCase()} `);
  await shows("Transaction", "1,234.000001 NRO");
  await shows("Transaction", "credited on the recipient's shard");
  await shows("Transaction", `deadline ${height + 10}`);
  assert.equal(await card("Transaction").locator("bdi").textContent(), MEMO);
  assert.equal(await card("Transaction").locator("img, b").count(), 0);
  await screenshot("memo");

  await card("Transaction")
    .getByRole("link", { name: String(height), exact: true })
    .click();
  await card(`Block ${height}`).getByRole("link", { name: id }).click();
  await card("Transaction").waitFor();
  await page.reload();
  await shows("Transaction", id);
});

test("accounts are found, and whatever is not is explained", async () => {
  await send(carol.address, "0.5");
  await search(carol.address);
  await shows("Account", "1,000,000.5 NRO");
  for (const [query, reason] of [
    [bob.address, "shard 1"],
    [`${carol.address}q`, "characters"],
    ["0".repeat(64), "does not mean that it is unpaid"],
    ["9,999,999", "no block 9999999"],
    ["<i>../metrics</i>", "<i>../metrics</i>"],
  ]) {
    await search(query);
    await shows("Not found", reason);
  }
});

test("the page fits a phone, in the dark too", async () => {
  const { id } = await send(bob.address, "1250", "--memo", "Invoice 2041");
  await search(id);
  await shows("Transaction", "Invoice 2041");
  await screenshot("credited");
  await page.emulateMedia({ colorScheme: "dark" });
  await page.setViewportSize({ width: 375, height: 700 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375);
  await screenshot("phone");
  await page.setViewportSize({ width: 1200, height: 800 });
});

test("a channel shows its state and limit, and a transfer above that says why it came back", async () => {
  await shows("Channels", /open\s*[\d,.]+ NRO\s*[\d,.]+ NRO/);
  await search((await send(bob.address, "900000", "--yes", "--no-wait")).id);
  await shows("Transaction", "above what the channel's limit had left");
});

test("a lock runs up to its deadline and is refunded", async () => {
  await neurochain("devnet", "stop", "--dir", dir, "relayer");
  await search((await send(bob.address, "7", "--no-wait")).id);
  await shows("Transaction", /It is refunded in \d+ blocks? unless/);
  await screenshot("locked");
  await shows("Transaction", "did not answer by the deadline");
  await shows("Channels", /900,007 NRO$/);
  await screenshot("refunded");
});

test("a node that is gone is noticed, and so is its return", async () => {
  await neurochain("devnet", "stop", "--dir", dir, node.name);
  await page.getByRole("status").filter({ hasText: "out of date" }).waitFor();
  await neurochain("devnet", "start", "--dir", dir, node.name);
  await page.getByRole("banner").getByText("ok", { exact: true }).waitFor();
});

test("the page kept to its policy, and the browser enforces it", async () => {
  assert.deepEqual(faults, []);
  await assert.rejects(
    page.evaluate(() => (document.body.innerHTML = "<b>markup</b>")),
    /TrustedHTML/,
  );
});
