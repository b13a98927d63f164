// Transfers from alice on shard 0 to bob on shard 1, one block at a time.

import { Client, Key, type Wallet, askFaucet, nro } from "@neurochain/client";
import { readKey, readNetwork } from "@neurochain/client/node";
import { afterAll, beforeEach, expect, test } from "vitest";
import { Devnet } from "./devnet.js";

const devnet = await Devnet.up();
const [{ key }, { address: bob }] = devnet.layout.accounts;
let client: Client;
let alice: Wallet;

// Each test starts at the genesis, with a client that remembers nothing of the last one.
beforeEach(async () => {
  await devnet.revert();
  client = await Client.connect(await readNetwork(devnet.layout.network));
  alice = client.wallet(await readKey(key));
});
afterAll(() => devnet.down());

test("prepared, then refunded", async () => {
  const before = await client.account(bob);
  await devnet.hold(1, 0); // Shard 1's answer will be late.
  const { id } = await alice.send({ to: bob, amount: nro("5"), reference: "order 1" });
  await devnet.advance(0); // Locked.
  await devnet.advance(1); // Prepared.
  expect(await client.account(bob)).toMatchObject({ incoming: nro("5") });
  await devnet.advance(0, 10);
  expect(await client.status(id)).toMatchObject({ state: "refunded", verified: true });
  await devnet.advance(1);
  expect(await client.account(bob)).toMatchObject({ balance: before.balance, incoming: 0n });
});

test("a verdict that is lost and then repeated pays once", async () => {
  const before = await client.account(bob);
  const { id } = await alice.send({ to: bob, amount: nro("5"), reference: "order 1" });
  for (const shard of [0, 1, 0]) await devnet.advance(shard); // Locked, prepared, committed.
  await devnet.drop(0, 1);
  await devnet.advance(1, 3);
  expect(await client.status(id)).toMatchObject({ state: "committed", verified: true });
  expect(await client.account(bob)).toMatchObject({ balance: before.balance });
  await devnet.repeat(0, 1);
  await devnet.settle();
  expect(await client.status(id)).toMatchObject({ state: "credited", verified: true });
  expect(await client.balance(bob)).toMatchObject({ balance: before.balance + nro("5") });
});

test("a save spares the next test its setup", async () => {
  const carol = client.wallet(Key.generate());
  await askFaucet(devnet.layout.faucet, carol.address, nro("10"));
  await devnet.settle();
  await devnet.save("funded");
  for (const amount of [nro("9"), nro("8")]) {
    await devnet.revert("funded");
    const { id } = await carol.send({ to: bob, amount, reference: "order 1" });
    await devnet.settle();
    expect(await client.status(id)).toMatchObject({ state: "credited", outputs: [{ amount }] });
  }
});
