// Validators, observers and blocks, on one shard.

import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { startDevnet, until } from "./support/devnet.js";
import { writeEvidence } from "./support/evidence.js";
import { MARKUP, openExplorer, short, utc } from "./support/explorer.js";

const devnet = await startDevnet("--shards", "1", "--validators", "4", "--observers", "1");
const [first, second] = [devnet.node("shard-0-node-0"), devnet.node("shard-0-node-1")];
const observer = devnet.node("shard-0-observer-0");
const [alice, bob] = [devnet.account("alice"), devnet.account("bob")];
const explorer = await openExplorer(devnet, `${observer.http}/`);
const { page, card, row } = explorer;

const height = async () => (await devnet.get(first, "health")).height;
const newestBlock = card("Latest blocks").getByRole("link").first();

async function seeNewBlocks() {
  const shown = async () => Number(await page.getByRole("group", { name: "Height" }).locator(".figure").innerText());
  const before = await shown();
  await until("the page to show a new height", async () => (await shown()) > before);
}

test("an observer shows the shard, and says that it does not vote", async () => {
  await explorer.heading("Shard 0");
  await explorer.shows("The node that answers", "Observer", observer.http);
  await explorer.shows(page.getByRole("group", { name: "Voting" }), "4 of 4");
  assert.equal(await row("Validators", "20,000 NRO").count(), 4);
});

test("stake, unbond, vote and delegate show their kind, amount and sender, and a name stays text", async () => {
  const name = MARKUP.slice(0, 53);
  for (const [heading, amount, ...words] of /** @type {const} */ ([
    ["Stake", "150 NRO", "stake", "--amount", "150"],
    ["Unbond", "50 NRO", "unbond", "--amount", "50"],
    ["Vote", "", "vote", "jail_blocks", "500"],
    ["Describe", "", "describe", "--name", name],
  ])) {
    const sent = await devnet.run("validator", ...words, "--key", first.owner_key, "--yes");
    await explorer.search(sent.id);
    await explorer.heading(heading);
    await explorer.shows("Transaction", first.address, amount);
    assert.doesNotMatch(await explorer.main.innerText(), /credited/);
    await explorer.follow(card("Transaction"), String(sent.height));
    await explorer.shows(row("Transactions", heading), short(first), amount);
  }
  await devnet.run("wallet", "delegate", "--key", alice.key, "--to", first.address, "--amount", "30", "--yes");
  await explorer.search(alice.address);
  await explorer.shows(row("Delegations", short(first)), "30 NRO");
  await explorer.follow(row("History", "Staked with"), short(first));
  await explorer.shows("Validator", "20,100 NRO", name);
  assert.equal(await card("Validator").locator("bdi").textContent(), name);
  await explorer.fits("validator");
  await explorer.search("");
  await explorer.shows(row("Validators", short(first)), name);
  assert.equal(await explorer.main.locator("img, b").count(), 0);
});

test("the block list stands still under the pointer and the focus, and leads to older blocks", async () => {
  await newestBlock.hover();
  const [listed, place] = [await card("Latest blocks").innerText(), await newestBlock.boundingBox()];
  await seeNewBlocks();
  assert.deepEqual([await card("Latest blocks").innerText(), await newestBlock.boundingBox()], [listed, place]);
  await newestBlock.focus();
  await page.mouse.move(0, 0);
  await seeNewBlocks();
  const focused = Number(await newestBlock.innerText());
  assert.equal(await card("Latest blocks").innerText(), listed);
  await page.keyboard.press("Enter");
  await explorer.heading(`Block ${focused}`);
  assert.equal(await page.evaluate(() => document.activeElement?.nodeName), "H1");
  await explorer.shows("Block", utc((await devnet.get(first, `api/v1/blocks/${focused}`)).time_ms));

  await page.goBack();
  await explorer.follow(card("Latest blocks"), "Older blocks");
  await explorer.heading("Blocks");
  while (await explorer.main.getByRole("link", { name: "Older" }).count()) {
    await explorer.follow(explorer.main, "Older");
    await explorer.heading("Blocks");
  }
  await explorer.follow(explorer.main, "1");
  await explorer.heading("Block 1");
});

test("a stopped validator is marked as not voting, until it is back", async () => {
  await explorer.search("");
  await row("Validators", short(first)).getByRole("link").focus();
  await devnet.stop(second.name);
  await explorer.shows(row("Validators", short(second)), "not voting", /Missed the last \d+ blocks/);
  await explorer.shows("Problems", `validator ${short(second)} is not voting`);
  await explorer.shows(page.getByRole("group", { name: "Voting" }), "3 of 4");
  assert.equal(await page.evaluate(() => document.activeElement?.getAttribute("title")), first.address);
  await explorer.fits("shard");
  await devnet.start(second.name);
  await explorer.shows(row("Validators", short(second)).locator(".badge.good"), "voting");
  assert.equal(await card("Validators").locator(".bad, .busy").count(), 0);
});

test("a validator that has signed twice is shown as jailed", async () => {
  await devnet.run("validator", "report", "--key", bob.key, await writeEvidence(devnet, second), "--yes");
  const { slashes } = await devnet.get(first, "api/v1/slashing/history");
  await explorer.shows(row("Validators", short(second)), "jailed", slashes[0].jailed_until.toLocaleString("en-US"));
  await explorer.shows(page.getByRole("group", { name: "Voting" }), "3 of 3");
  await page.emulateMedia({ colorScheme: "dark" });
  await explorer.fits("dark");
});

test("another node stands in while the one that served the page is down or stalled", async () => {
  await devnet.stop(observer.name);
  await explorer.shows(explorer.alert, "The node that serves this page does not answer", "is read from");
  await explorer.search(String(await height()));
  await explorer.shows("Block", "Proposer");

  const config = join(observer.home, "config.toml");
  const settings = await readFile(config, "utf8");
  await writeFile(config, `halt_height = ${await height()}\n${settings}`);
  await devnet.start(observer.name);
  await explorer.search("");
  await explorer.shows("Problems", "This node: it is stalled", "halt_height", "the shard goes on without it");
  await devnet.stop(observer.name);
  await writeFile(config, settings);
  await devnet.start(observer.name);
  await explorer.alert.filter({ hasNotText: "serves" }).waitFor({ state: "attached" });
});

test("a node with a gap says which blocks it lacks, and leads past them", async () => {
  const [snapshot, early] = [join(devnet.dir, "state.snapshot"), await devnet.send(alice, bob, "1", "--memo", "early")];
  await devnet.reaches(observer, early.height);
  await devnet.stop(observer.name);
  const skipped = await devnet.send(alice, bob, "2", "--memo", "skipped");
  await devnet.reaches(first, skipped.height + 3);
  // No peer runs that could fill the gap.
  await devnet.stop("shard-0");
  await devnet.run("snapshot", "export", "--home", first.home, "--out", snapshot);
  await devnet.run("snapshot", "restore", "--home", observer.home, snapshot);
  await devnet.start(observer.name);
  const [gap] = (await devnet.get(observer, "health")).gaps;
  const lack = `has no record of blocks ${gap.first} to ${gap.last}`;

  await explorer.open(`${observer.http}/`);
  await explorer.shows("The node that answers", lack);
  for (const query of [skipped.id, String(skipped.height)]) {
    await explorer.search(query);
    await explorer.shows("Why", lack);
  }
  await explorer.open(`${observer.http}/#/shard/0/blocks`);
  await explorer.follow(explorer.main, "Older");
  await explorer.shows(explorer.main.getByRole("row").nth(1), new RegExp(`^${gap.first - 1}`));
  await explorer.search(bob.address);
  await explorer.shows("History", lack, "early");
  await explorer.fits("gap");

  await devnet.start("shard-0");
  await explorer.search(skipped.id);
  await explorer.shows("Transaction", "skipped");
});
