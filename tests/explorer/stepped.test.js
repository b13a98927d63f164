// States that last a block or take hundreds, on a devnet that makes blocks only when told.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { RELAY_TIMEOUT_BLOCKS, startDevnet, until } from "./support/devnet.js";
import { openExplorer } from "./support/explorer.js";

const MAX_BACKLOG_PACKETS = 64;

const devnet = await startDevnet("--stepped", "--validators", "1");
const [alice, bob] = [devnet.account("alice"), devnet.account("bob")];
const node = devnet.node("shard-0-node-0");
const explorer = await openExplorer(devnet, `${node.http}/`);
const { page, card, row } = explorer;

/** @type {(shard: number, blocks?: number) => Promise<void>} */
const advance = (shard, blocks = 1) => devnet.control("advance", { shard, blocks });

test("a network without a block is shown", async () => {
  await explorer.shows("Latest blocks", "No block has been decided yet");
  await explorer.search(alice.address);
  await explorer.shows("History", "Genesis balance");
});

test("a transfer is followed through each of its states", async () => {
  await explorer.search((await devnet.send(alice, bob, "5", "--no-wait")).id);
  await explorer.shows("Progress", "pending", "Nothing is paid yet");
  await advance(0);
  await explorer.shows("Progress", "locked", `it is refunded in ${RELAY_TIMEOUT_BLOCKS} blocks`);
  await advance(1);
  await advance(0);
  await explorer.shows("Progress", "can no longer be refunded");
  await advance(1);
  await explorer.shows("Progress", "Credited in block 2 of shard 1");
  await devnet.control("settle");
});

test("an expired transaction says that nothing was paid", async () => {
  const [file, last] = [join(devnet.dir, "late.json"), (await devnet.get(node, "health")).height + 2];
  await devnet.send(alice, bob, "3", "--nonce", "5", "--valid-until", String(last), "--sign-to", file);
  const { id } = await devnet.run("wallet", "submit", file, "--no-wait");
  await advance(0, 3);
  await explorer.search(id);
  await explorer.shows("Progress", "expired", "Nothing was paid, not even the fee");
  await explorer.shows("Transaction", alice.address, "not paid");
});

test("a transfer that meets a full backlog says so", async () => {
  await devnet.control("hold", { from: 1, to: 0 });
  // A lock is one packet, and its refund another.
  for (let packets = 0; packets < MAX_BACKLOG_PACKETS; packets += 2) {
    await devnet.send(alice, bob, "1", "--memo", `packet ${packets}`, "--no-wait");
    await advance(0, RELAY_TIMEOUT_BLOCKS + 1);
  }
  await explorer.search(String((await devnet.get(node, "health")).height));
  await explorer.shows(row("Transfers between shards", "refunded"), "packet 62");

  await explorer.search((await devnet.send(alice, bob, "9", "--no-wait")).id);
  await advance(0);
  await explorer.shows("Progress", "had a full backlog", "the fee is kept", "sending again is safe");
  await until("the page to call the channel stuck", async () => {
    await Promise.all([advance(0), advance(1)]);
    return card("Problems").getByText("its backlog is full").isVisible();
  });
  await explorer.shows("Problems", "no relayer brings shard 1's answers back to shard 0");
});

test("the page stands still unless it is live, and follows a revert", async () => {
  await page.clock.install();
  await explorer.open(`${node.http}/`);
  await page.getByRole("checkbox", { name: "Live" }).uncheck();
  await page.clock.runFor(5000);
  await devnet.control("revert");
  await page.clock.runFor(5000);
  assert.equal(await row("Channels", "idle").count(), 1);
  await page.getByRole("checkbox", { name: "Live" }).check();
  await explorer.shows("Latest blocks", "No block has been decided yet");
  assert.equal(await row("Channels", "idle").count(), 2);
});
