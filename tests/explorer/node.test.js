// A node as operators run it: behind a proxy, without a network file, without CORS, busy, or down.

import assert from "node:assert/strict";
import { readFile, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { startDevnet } from "./support/devnet.js";
import { openExplorer } from "./support/explorer.js";
import { startProxy } from "./support/proxy.js";

const devnet = await startDevnet("--validators", "1");
const [node, other] = [devnet.node("shard-0-node-0"), devnet.node("shard-1-node-0")];
const [alice, bob, carol] = [devnet.account("alice"), devnet.account("bob"), devnet.account("carol")];
const [paid, received] = [await devnet.send(alice, carol, "11"), await devnet.send(bob, alice, "22")];
const proxy = await startProxy(node.http);
const explorer = await openExplorer(devnet, proxy.url);
const { page, card, row } = explorer;

const networkFile = join(node.home, "network.toml");

/** @type {(name: string, change: () => Promise<void>) => Promise<void>} */
async function restart(name, change) {
  await devnet.stop(name);
  await change();
  await devnet.start(name);
}

test("the page works below a proxy's path", async () => {
  await explorer.shows("Shard 1", "ok");
  await explorer.search(received.id);
  await explorer.shows("Progress", "credited on shard 0");
  await page.reload();
  await explorer.follow(card("Transaction"), alice.address);
  await explorer.shows("History", "+22 NRO", "−11 NRO");
  assert.equal(page.url(), `${proxy.url}#/account/${alice.address}`);
});

test("a shard whose node lacks CORS says what to set", async () => {
  const config = join(other.home, "config.toml");
  await restart(other.name, async () =>
    writeFile(config, (await readFile(config, "utf8")).replace(/^cors_origins.*/m, "")),
  );
  await explorer.search("");
  await explorer.shows("Shard 1", "not readable");
  await explorer.shows("Problems", `its cors_origins must list ${new URL(proxy.url).origin}`);
});

test("a node whose network file is faulty still runs, and logs the cause", async () => {
  await restart(node.name, () => writeFile(networkFile, "shards = 7"));
  const log = await readFile(join(devnet.dir, "logs", `${node.name}.log`), "utf8");
  assert.match(log, /the explorer shows only this shard: .*network\.toml: line 1/);
});

test("a node without a network file shows its own shard, and says what to set", async () => {
  await restart(node.name, () => rename(networkFile, `${networkFile}.old`));
  const response = await explorer.open(proxy.url);
  assert.match(response?.headers()["content-security-policy"] ?? "", /connect-src 'self'$/);
  await explorer.shows("Shard 0", "ok");
  await explorer.shows("Other shards", "shard 1", "network.toml");
  await explorer.shows(row("Channels", "Shard 1 → Shard 0"), "unknown", "22 NRO");
  await explorer.fits("alone");
  await explorer.search(bob.address);
  await explorer.heading("On another shard");
  await explorer.shows("Other shards", "network.toml");
  await explorer.search(received.id);
  await explorer.shows("Transaction", "22 NRO", bob.address, "what the recipients' shards have credited");

  await devnet.stop("relayer");
  await explorer.search((await devnet.send(alice, bob, "5", "--no-wait")).id);
  await explorer.shows("Problems", "the relayer or shard 1 may be down");
});

test("a busy node is not taken for one that has found nothing", async () => {
  const error = { code: "busy", message: "the node is too busy; try again shortly", retryable: true };
  proxy.fault = { path: /transactions/, status: 503, body: JSON.stringify({ error }) };
  await explorer.search(paid.id);
  await explorer.heading("The node cannot answer now");
  await explorer.shows("Why", "too busy");
  proxy.fault = undefined;
  await explorer.shows("Transaction", "11 NRO");
});

test("a search while the node is down gives an error, and nothing of the last result", async () => {
  for (const [url, cause] of /** @type {const} */ ([
    [proxy.url, "HTTP 502"],
    [`${node.http}/`, "does not answer"],
  ])) {
    await explorer.open(`${url}#/transaction/${paid.id}`);
    await explorer.shows("Transaction", "11 NRO");
    await devnet.stop(node.name);
    await explorer.shows(explorer.alert, cause, "out of date");
    await explorer.search(received.id);
    await explorer.heading("No answer");
    await explorer.shows("Why", cause);
    assert.doesNotMatch(await explorer.main.innerText(), /credited|11 NRO|not found|JSON/i);
    await explorer.fits("down");
    await devnet.start(node.name);
    await explorer.shows("Transaction", "22 NRO");
  }
});
