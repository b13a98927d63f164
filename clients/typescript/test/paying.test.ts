// Paying at most once, on a stepped devnet, where a test decides what happens between two blocks.

import assert from "node:assert/strict";
import { link, open, readFile, writeFile } from "node:fs/promises";
import { beforeEach, test } from "node:test";
import {
  type Journal,
  Key,
  MemoryJournal,
  Refunded,
  SignedFile,
  askFaucet,
  nro,
  signerFile,
  verifyReceipt,
} from "@neurochain/client";
import { FileJournal, readKey } from "@neurochain/client/node";
import { at, startDevnet, waitFor } from "./devnet.js";
import { type Tampering, proxy } from "./proxy.js";

const devnet = await startDevnet("--stepped", "--validators", "1");
const { client, alice, bob } = devnet;
const wallet = client.wallet(alice);
const payee = Key.generate({ shard: 0, shards: 2 }).address;
const rent = { to: payee, amount: nro("5"), reference: "rent" };
const received = async () => (await client.account(payee)).balance;

beforeEach(() => devnet.step("revert"));

async function through(tampering: Tampering, journal?: Journal) {
  const shards = devnet.options.shards.with(0, [await proxy(at(devnet.nodes, 0).http, tampering)]);
  return (await devnet.connect({ shards })).wallet(alice, { journal });
}

const isSubmission = (path: string) => path === "/api/v1/transactions";
const swallowing: Tampering = async (path, ask) => (isSubmission(path) ? { id: "" } : ask());

test("a transfer is proven at each step, and both programs take each other's receipts", async () => {
  const memo = "\ufeff<b>é</b>";
  const transfer = await wallet.send({ outputs: [rent, { to: bob.address, amount: 1n, memo }], reference: "two" });
  const states = [(await client.status(transfer.id)).state];
  for (const shard of [0, 1, 0, 1, 0]) {
    await devnet.step("advance", { shard });
    states.push((await client.status(transfer.id)).state);
  }
  assert.deepEqual(states, ["pending", "locked", "locked", "committed", "committed", "credited"]);
  const status = await transfer.wait();
  assert.deepEqual([status.sender, status.height, at(status.outputs, 1).memo], [alice.address, 1, memo]);

  await writeFile(`${devnet.folder}/ours.json`, await client.receipt(status.id));
  assert.equal((await devnet.command("wallet verify ours.json")).state, "credited");
  await devnet.command(`wallet status ${status.id} --receipt theirs.json`);
  assert.deepEqual(verifyReceipt(await readFile(`${devnet.folder}/theirs.json`, "utf8"), client.genesis), status);
});

test("a refund is an error, and its reference does not pay again", async () => {
  const payment = { ...rent, to: bob.address };
  await devnet.step("hold", { from: 1, to: 0 });
  const isRefund = (error: unknown) => error instanceof Refunded && at(error.status.outputs, 0).reason === "timeout";
  await assert.rejects(devnet.running(wallet.pay(payment)), isRefund);
  await assert.rejects(wallet.pay(payment), isRefund);
  assert.equal((await client.account(alice.address)).nonce, 1);
});

test("wallets that share a journal pay each reference once, under nonces of their own", async () => {
  const references = ["a", "b", "c", "d"];
  const payments = [wallet, client.wallet(alice), client.wallet(alice)].flatMap((wallet, index) =>
    (index ? references : references.toReversed()).map((reference) => wallet.pay({ ...rent, reference })),
  );
  const statuses = await devnet.running(Promise.all(payments));
  assert.equal(new Set(statuses.map(({ id }) => id)).size, 4);
  assert.deepEqual([await received(), await wallet.pending()], [nro("20"), []]);
  await assert.rejects(wallet.pay({ ...rent, amount: 1n, reference: "a" }), { code: "reference_used" });
});

test("a crash at any write to the journal, before it or after it, pays once", async () => {
  for (let crashAt = 0, hasCrashed = true; hasCrashed; crashAt++) {
    await devnet.step("revert");
    const journal = new MemoryJournal();
    let moments = 0;
    const pass = () => assert(moments++ < crashAt, "crash");
    const mortal = async <T>(write: () => Promise<T>) => (pass(), write().finally(pass));
    const dying: Journal = {
      get: (key) => journal.get(key),
      list: (folder) => journal.list(folder),
      add: (key, value) => mortal(() => journal.add(key, value)),
      remove: (key) => mortal(() => journal.remove(key)),
    };
    const sending = client.wallet(alice, { journal: dying }).send(rent);
    hasCrashed = await sending.then(
      () => false,
      (error) => (assert.equal(error.code, "journal"), true),
    );
    await devnet.step("settle");
    const again = await client.wallet(alice, { journal }).send(rent);
    await devnet.step("settle");
    assert.deepEqual([(await again.wait()).nonce, await received()], [0, rent.amount], `crash ${crashAt}`);
    assert(hasCrashed || crashAt >= 8);
  }
});

test("a lost reply pays once, and stays pending until it is reported", async () => {
  const cutOff = await through(async (path, ask) => [await ask(), assert(!isSubmission(path))][0]);
  await assert.rejects(cutOff.pay(rent), { code: "no_answer" });
  await devnet.step("settle");
  const pending = await wallet.pending();
  assert.deepEqual(at(pending, 0).outputs, [{ to: payee, amount: rent.amount, memo: "" }]);
  assert.equal((await at(pending, 0).wait()).state, "credited");
  assert.deepEqual([await received(), await wallet.pending()], [rent.amount, []]);
});

test("a node that hides a payment and calls its nonce used gets no second signature", async () => {
  const other = await wallet.send({ ...rent, reference: "other" });
  const { id } = await wallet.send(rent);
  await devnet.step("settle");
  let offers = 0;
  const deceived = await through(async (path, ask) => {
    if (isSubmission(path)) return (offers++, { error: { code: "nonce_used", message: "used", retryable: false } });
    if (path.includes("/nonces/")) return { transaction: offers > 1 ? id : other.id, height: 1 };
    return path.includes(id) ? { state: null, proofs: [] } : ask();
  });
  await assert.rejects(deceived.pay(rent), { code: "false_proof" });
  const giveUp = new AbortController();
  const paying = assert.rejects(deceived.pay({ ...rent, signal: giveUp.signal }), { name: "AbortError" });
  await waitFor("a further offer", async () => offers > 2);
  giveUp.abort();
  await paying;
  assert.equal((await wallet.pay(rent)).id, id);
});

test("a payment is signed again on proof that another has its nonce, or that it has expired", async () => {
  const lost = await (await through(swallowing)).send(rent);
  await devnet.command(`wallet send --key devnet/accounts/alice.key --to ${bob.address} --amount 1 --no-wait`);
  await devnet.step("settle");
  const paid = await devnet.running(wallet.pay(rent));
  assert.deepEqual([paid.id === lost.id, paid.nonce], [false, 1]);

  const late = { ...rent, reference: "late" };
  await (await through(swallowing)).send(late);
  const expiring = await through(async (path, ask) => {
    const isFirst = isSubmission(path) && offers++ === 0;
    return isFirst ? { error: { code: "expired", message: "too late", retryable: false } } : ask();
  });
  let offers = 0;
  assert.equal((await devnet.running(expiring.pay(late))).nonce, 2);
  assert.deepEqual([offers > 1, await received()], [true, 2n * rent.amount]);
});

test("a payment sends a lost one along, and uses up a nonce that nobody holds", async () => {
  await (await through(swallowing)).send({ ...rent, reference: "lost" });
  assert.equal((await devnet.running(wallet.pay(rent))).nonce, 1);

  const refused = { ...rent, reference: "refused" };
  await (await through(swallowing)).send(refused);
  const behind = await (await through(swallowing)).send({ ...rent, reference: "behind" });
  const error = { code: "insufficient_balance", message: "no\u001b[2J", retryable: false };
  const refusing = await through(async (path, ask) => (isSubmission(path) ? { error } : ask()));
  await assert.rejects(refusing.pay(refused), { code: "refused", reason: error.code, message: "no [2J" });
  const resumed = (await wallet.pending()).find(({ id }) => id === behind.id) ?? assert.fail();
  assert.equal((await devnet.running(resumed.wait())).nonce, 3);
  assert.equal(await received(), 3n * rent.amount);
});

test("a wallet without the journal makes no equal payment unless told to", async () => {
  const forgetful = client.wallet(alice, { journal: new MemoryJournal() });
  await wallet.send(rent);
  await assert.rejects(forgetful.send(rent), { code: "unknown_past" });
  await devnet.step("settle");
  await assert.rejects(forgetful.send(rent), { code: "paid_elsewhere" });
  await forgetful.send({ ...rent, memo: "June", reference: "June" });
  await devnet.running(forgetful.pay({ ...rent, trustJournal: true }));
  assert.equal(await received(), 3n * rent.amount);
});

test("trusting the journal for one payment does not repeat another", async () => {
  const june = { ...rent, memo: "June", reference: "June" };
  await devnet.running(Promise.all([wallet.pay(rent), wallet.pay(june)]));
  await devnet.step("advance", { shard: 0 });
  const error = { code: "blocks_missing", message: "a gap", retryable: false };
  const forgetful = await through(
    async (path, ask) => (path.endsWith("/nonces/0") ? { error } : ask()),
    new MemoryJournal(),
  );
  const july = { ...rent, memo: "July", reference: "July" };
  await assert.rejects(forgetful.send(july), { code: "unknown_past" });
  await forgetful.send({ ...july, trustJournal: true });
  await assert.rejects(forgetful.send(june), { code: "paid_elsewhere" });
});

test("a payment from elsewhere is noticed also under a nonce that the journal holds", async () => {
  const [crashed, stuck] = [new MemoryJournal(), new MemoryJournal()];
  const dying: Journal = {
    get: (key) => crashed.get(key),
    list: (folder) => crashed.list(folder),
    add: async (key, value) => (assert(!key.includes("/references/")), crashed.add(key, value)),
    remove: async () => assert.fail(),
  };
  await assert.rejects(client.wallet(alice, { journal: dying }).send(rent), { code: "journal" });
  await (await through(swallowing, stuck)).send({ ...rent, memo: "another", reference: "another" });
  await devnet.running(wallet.pay(rent));
  await devnet.step("advance", { shard: 0 });
  for (const journal of [crashed, stuck]) {
    await assert.rejects(client.wallet(alice, { journal }).send(rent), { code: "paid_elsewhere" });
  }
});

test("an entry whose writer has died before its sync is synced when it is read", async ({ mock }) => {
  const journal = new FileJournal(`${devnet.folder}/journal`);
  await journal.add("entry", "value");
  const file = await open(`${journal.root}/entry`);
  const syncs = mock.method(Object.getPrototypeOf(file), "sync").mock;
  await file.close();
  assert.deepEqual([await journal.get("entry"), syncs.callCount()], ["value", 0]);
  await link(`${journal.root}/entry`, `${journal.root}/.draft-left`);
  assert.deepEqual([await journal.get("entry"), syncs.callCount()], ["value", 1]);
});

test("cancelling wins while a payment waits, and loses once it is in a block", async () => {
  await wallet.send(rent);
  let hasBid = false;
  const watched = await through(async (path, ask) => [await ask(), (hasBid ||= isSubmission(path))][0]);
  const cancelling = watched.cancel("rent");
  await waitFor("the higher bid", async () => hasBid);
  assert.equal(await devnet.running(cancelling), true);
  await assert.rejects(wallet.pay(rent), { code: "cancelled" });
  await devnet.running(wallet.pay({ ...rent, reference: "paid" }));
  assert.deepEqual([await wallet.cancel("paid"), await received(), await wallet.pending()], [false, rent.amount, []]);
});

test("nothing is signed above a channel's limit, for a stopped channel, or with bad input", async () => {
  const { channels } = await (await fetch(`${at(devnet.nodes, 0).http}/api/v1/channels`)).json();
  const limit = BigInt(channels[0].limit);
  const large = { to: bob.address, amount: limit - limit / 4n + 1n, reference: "large" };
  for (const [change, code, message] of [
    [{}, "over_limit", /opens the last quarter/],
    [{ amount: limit + 1n }, "over_limit", /never fit/],
    [{ to: payee, amount: nro("1000000") }, "insufficient_balance", /has 1000000 NRO/],
    [{ amount: 12.5 }, "bad_input", /bigint/],
    [{ memo: "é".repeat(65) }, "bad_input", /128 bytes/],
    [{ amount: 1n, fee: nro("1000") }, "bad_input", /allowHighFee/],
    [{ reference: undefined }, "bad_input", /reference/],
  ] as [object, string, RegExp][]) {
    await assert.rejects(wallet.send({ ...large, ...change }), { code, message });
  }
  assert.deepEqual(await wallet.pending(), []);
  const forced = wallet.pay({ ...large, ignoreChannel: true });
  await assert.rejects(devnet.running(forced), { code: "refunded", message: /limit/ });
  await devnet.running(wallet.pay({ ...large, fee: large.amount / 1000n + 1n, reference: "with the fee" }));

  await devnet.running(devnet.command(`validator pause --key ${at(devnet.nodes, 1).owner_key} --peer 0`));
  await assert.rejects(wallet.send({ ...rent, to: bob.address }), { code: "channel_stopped" });
});

test("the command and the client share an account, each with the other's files", async () => {
  const [file, vault, ben] = [(name: string) => `${devnet.folder}/${name}`, alice.address, Key.generate()];
  const cleo = await devnet.command("wallet new --out cleo.key --no-passphrase --phrase");
  assert.equal(Key.fromPhrase(cleo.recovery_phrase).address, (await readKey(file("cleo.key"))).address);
  await devnet.command(`wallet signer --key cleo.key --account ${vault} --out cleo.signer`);
  const keys = [await readFile(file("cleo.signer"), "utf8"), await signerFile(ben, vault, client.genesis)];
  await devnet.running(wallet.setKeys({ threshold: 2, keys, reference: "share" }));
  await devnet.step("advance", { shard: 0 });
  assert.deepEqual(new Set((await client.balance(vault)).keys), new Set([ben.address, cleo.address]));
  await assert.rejects(wallet.send(rent), { code: "wrong_keys" });

  const draft = await (await client.draft({ from: vault, ...rent })).sign(ben);
  await assert.rejects(client.submit(draft), { reason: "too_few_signatures" });
  await writeFile(file("pay.json"), draft.toString());
  await devnet.command("wallet sign --key cleo.key --yes pay.json");
  const text = await readFile(file("pay.json"), "utf8");
  assert.throws(() => SignedFile.parse(text.replace("404b4c", "414b4c")), /is not for what it holds/);
  await devnet.running(client.follow(await client.submit(SignedFile.parse(text))));
  assert.equal(await received(), rent.amount);
});

test("a stepped devnet's faucet pays with the next block, also after a revert", async () => {
  for (const _ of [1, 2]) {
    await devnet.step("revert");
    await Promise.all([askFaucet(devnet.faucet, payee), askFaucet(devnet.faucet, payee)]);
    assert.equal((await devnet.command(`devnet faucet --dir devnet ${payee} --amount 0.5`)).state, "pending");
    await devnet.step("advance", { shard: 0 });
    assert.equal(await received(), nro("200.5"));
  }
  await assert.rejects(askFaucet(devnet.faucet, payee, nro("100001")), /at most 100000 NRO/);
});
