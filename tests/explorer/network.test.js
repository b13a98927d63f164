// Transfers and channels, on a network of three shards.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { RELAY_TIMEOUT_BLOCKS, startDevnet, until } from "./support/devnet.js";
import { MARKUP, openExplorer, short, utc } from "./support/explorer.js";

const devnet = await startDevnet("--shards", "3", "--validators", "1");
const [node0, node1] = [devnet.node("shard-0-node-0"), devnet.node("shard-1-node-0")];
const [alice, dave] = [devnet.account("alice"), devnet.account("dave")];
const [bob, erin] = [devnet.account("bob"), devnet.account("erin")];
const [carol, frank] = [devnet.account("carol"), devnet.account("frank")];
const explorer = await openExplorer(devnet, `${node0.http}/`);
const { page, card, row } = explorer;

/**
 * The channel is stuck on the page for the cause, and with the next step, that `neurochain status` gives.
 * @param {string} subject
 */
async function agreesWithStatus(subject) {
  /** @type {{problems: {subject: string, cause: string, next_step: string}[]}} */
  const { problems } = await devnet.run("status");
  const problem = problems.find((problem) => problem.subject === subject);
  assert.ok(problem, JSON.stringify(problems));
  const withoutFigures = problem.next_step.replaceAll("`", "").replace(/ \(.*/, "");
  await explorer.shows(card("Problems").getByRole("listitem"), problem.cause, withoutFigures);
}

test("the first view has every shard and channel, with nothing set up", async () => {
  for (const shard of [0, 1, 2]) await explorer.shows(`Shard ${shard}`, "ok", "1 of 1");
  assert.equal(await row("Channels", "idle").count(), 6);
  assert.equal(await card("Problems").or(card("Other shards")).count(), 0);
});

test("a transfer between two other shards is followed to its recipient and to the block that credited it", async () => {
  const { id, height } = await devnet.send(bob, carol, "1234.000001", "--memo", MARKUP);
  const titles = [await page.title()];
  await explorer.search(` 0x${id.toUpperCase()}\u200b `);
  await explorer.shows("Transaction", "1,234.000001 NRO", bob.address, carol.address);
  await explorer.shows("Progress", "credited on shard 2", `deadline ${height + RELAY_TIMEOUT_BLOCKS}`);
  assert.equal(await card("Transaction").locator("bdi").textContent(), MARKUP);
  titles.push(await page.title());

  await explorer.follow(card("Transaction"), carol.address);
  const { events } = await devnet.get(devnet.node("shard-2-node-0"), `api/v1/accounts/${carol.address}/history`);
  const payment = row("History", `Received from ${short(bob)}`);
  await explorer.shows(payment, "+1,234.000001 NRO", utc(events[0].time_ms));
  await explorer.shows(explorer.main, "1,001,234.000001 NRO");
  assert.equal(await payment.locator("bdi").textContent(), MARKUP);
  titles.push(await page.title());
  await explorer.fits("account");

  await explorer.follow(payment, String(events[0].height));
  await explorer.shows("Block", "1 transfer credited from other shards");
  await explorer.shows(row("Transfers between shards", "credited"), short(bob), short(carol), "1,234.000001 NRO");
  assert.equal(await explorer.main.locator("img, b").count(), 0);
  titles.push(await page.title());
  await explorer.fits("block");
  await explorer.follow(card("Block"), "All blocks");
  await explorer.shows(explorer.main.getByRole("row").nth(1), `${events[0].height}01${utc(events[0].time_ms)}`);
  titles.push(await page.title());
  assert.equal(new Set(titles).size, titles.length, titles.join("; "));

  await explorer.open(`${node0.http}/#/q=${id}`);
  await explorer.shows("Transaction", "1,234.000001 NRO");
});

test("whatever is not found is explained", async () => {
  for (const [query, heading, reason] of /** @type {const} */ ([
    [`${carol.address}q`, "Not valid", "62 characters"],
    ["0".repeat(64), "Not found", "No shard has a record of this transaction. That does not mean that it is unpaid"],
    ["shard 2 block 9,999,999", "Not found", "no block 9999999"],
    ["shard 3", "Not found", "last shard is 2"],
    ["<i>../metrics</i>", "Not found", "<i>../metrics</i>"],
  ])) {
    await explorer.search(query);
    await explorer.shows(explorer.main, reason);
    await explorer.heading(heading);
  }
});

test("a payment of 256 outputs has its total, and long lists have pages", async () => {
  const rows = Array.from(
    { length: 256 },
    (_, at) => `${[dave, erin, frank, frank][at % 4]?.address},1.5,row ${at + 1}`,
  );
  const list = join(devnet.dir, "list.csv");
  await writeFile(list, ["address,amount,memo", ...rows].join("\n"));
  await devnet.run("wallet", "pay", "--key", alice.key, list, "--yes");
  await explorer.search(frank.address);
  await explorer.shows("History", "row 256");
  await explorer.follow(card("History"), "Older");
  await explorer.shows(card("History").getByRole("row").nth(1), "row 207");
  await explorer.follow(card("History"), "Received");
  await explorer.shows("Transaction", "384 NRO in 256 outputs");
  await explorer.shows("Progress", "Shard 0 → Shard 2: 192 NRO in 128 outputs", "Shard 0: 96 NRO in 64 outputs");
  await explorer.follow(card("Outputs"), "Next");
  await explorer.shows("Outputs", "26 to 50 of 256", "row 26");
  await explorer.fits("outputs");
});

test("a transfer above the limit says why it came back", async () => {
  await explorer.search((await devnet.send(alice, bob, "900000", "--no-wait")).id);
  await explorer.shows("Progress", "refunded", "limit of the channel to shard 1", "the fee is kept", "Send less");
});

test("a credit names its block, and the channel counts it", async () => {
  await explorer.search((await devnet.send(alice, bob, "1250", "--memo", "Invoice 2041")).id);
  await explorer.shows("Progress", /Credited in block \d+ of shard 1/);
  await explorer.fits("transaction");
  await explorer.follow(page.getByRole("navigation", { name: "Shards" }), "Network");
  await explorer.shows(row("Channels", "Shard 0 → Shard 1"), "idle", "1,346 NRO");
  await explorer.fits("network");
});

test("without a relayer the channel is stuck, and a refund says what may be down and what to do", async () => {
  await devnet.stop("relayer");
  const { id } = await devnet.send(alice, bob, "7", "--no-wait");
  await explorer.search(id);
  await explorer.shows("Progress", /it is refunded in \d+ blocks?/);
  await agreesWithStatus("channel 0 -> 1");
  await explorer.shows("Progress", "The relayer may have been down", "the fee is kept", "sending again is safe");
  await explorer.fits("refund");
  await explorer.search("");
  await explorer.shows(row("Channels", "Shard 0 → Shard 1"), "stuck", "900,007 NRO");
  await explorer.shows(row("Channels", "Shard 0 → Shard 2"), "idle");
  await explorer.shows("Problems", "Channel 0 → 1: both shards are live, but no relayer");
  await explorer.fits("stuck");
  await devnet.start("relayer");
  await explorer.shows(row("Channels", "Shard 0 → Shard 1"), "idle");
});

test("a paused channel is stuck both ways", async () => {
  await devnet.run("validator", "pause", "--key", node1.owner_key, "--peer", "0", "--yes");
  await agreesWithStatus("channel 0 <-> 1");
  await explorer.shows(row("Channels", "Shard 1 → Shard 0"), "stuck", "paused");
  await explorer.shows(row("Channels", "Shard 0 → Shard 1"), "stuck");
});

test("a shard that is down is named as the cause, and the others stay in view", async () => {
  await devnet.stop("shard-2");
  await devnet.send(dave, carol, "2", "--no-wait");
  await explorer.shows("Shard 2", "unreachable");
  await explorer.shows(row("Channels", "Shard 0 → Shard 2"), "stuck");
  await agreesWithStatus("channel 0 -> 2");
  await explorer.search(carol.address);
  await explorer.heading("No answer");
  await explorer.search("1".repeat(64));
  await explorer.shows("Why", "The search is not complete, because the node of shard 2");
  await explorer.search(bob.address);
  await explorer.shows("History", "Invoice 2041");
});

test("the policy names the network's nodes and no other host, and the browser enforces it", async () => {
  const policy = (await explorer.open(`${node0.http}/`))?.headers()["content-security-policy"];
  const origins = devnet.layout.nodes.map(({ http }) => http).sort();
  assert.equal(policy?.split("connect-src ")[1], ["'self'", ...origins].join(" "));
  await assert.rejects(
    page.evaluate(() => (document.body.innerHTML = "<b>markup</b>")),
    /TrustedHTML/,
  );
  await until("the browser to report it", async () => explorer.faults.length > 0);
  assert.match(String(explorer.faults.splice(0)), /TrustedHTML/);
});
