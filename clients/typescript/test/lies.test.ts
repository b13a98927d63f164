// A lying node, alone and beside an honest one. Some lies are signed with the validators' real keys.

import assert from "node:assert/strict";
import { test } from "node:test";
import { type Client, Key, MemoryJournal, nro, verifyReceipt } from "@neurochain/client";
import * as E from "@neurochain/client/encoding";
import { readKey } from "@neurochain/client/node";
import { at, startDevnet } from "./devnet.js";
import { type Answer, type Tampering, decoded, editing, proxy, rewritten } from "./proxy.js";

const devnet = await startDevnet("--stepped");
const { client, alice, bob } = devnet;
const validators = devnet.nodes.filter(({ shard }) => shard === 0);
const honest = at(validators, 0).http;
const payee = Key.generate({ shard: 0, shards: 2 }).address;

// Set 0 decides two deposits and a refund. Then a validator's stake changes, and set 1 decides a third deposit.
const outputs = [1n, 2n].map((amount) => ({ to: payee, amount }));
const paid = await devnet.running(client.wallet(alice).pay({ outputs, reference: "two" }));
await devnet.step("hold", { from: 0, to: 1 });
const refunded = await client.wallet(alice).send({ to: bob.address, amount: nro("5"), reference: "lost" });
await devnet.running(devnet.command(`validator stake --key ${at(validators, 0).owner_key} --amount 1 --yes`));
await devnet.step("advance", { shard: 0, blocks: 110 });
await devnet.step("release", { from: 0, to: 1 });
await devnet.running(client.wallet(bob).pay({ to: payee, amount: 4n, reference: "across" }));
await devnet.step("advance", { shard: 0 });

const keys = await Promise.all(validators.map(({ home }) => readKey(`${home}/keys/consensus.key`)));
const tip: string = (await (await fetch(`${honest}/api/v1/proofs/parameters`)).json()).proof.certified_header;

async function connect(tampering: Tampering, ...others: string[]): Promise<Client> {
  return devnet.connect({ shards: devnet.options.shards.with(0, [await proxy(honest, tampering), ...others]) });
}

function refuses(lie: string, message: RegExp, ask: (client: Client) => Promise<unknown>, tampering: Tampering): void {
  test(`${lie} is refused, and an honest node beside it is believed`, async () => {
    await assert.rejects(ask(await connect(tampering)), { code: "false_proof", message });
    assert.deepEqual(await ask(await connect(tampering, honest)), await ask(client));
  });
}

const balance = (client: Client) => client.balance(payee);
const status = (id: string) => (client: Client) => client.status(id, { shard: 0 });
const deposits = (client: Client) => client.deposits({ addresses: [payee] });

const ofAccount = (edit: (proof: Answer) => unknown) => editing("proofs/accounts", ({ proof }) => edit(proof));
const ofHeader = (edit: (certified: E.CertifiedHeader) => unknown) =>
  ofAccount((proof) => (proof.certified_header = rewritten(E.CertifiedHeader, proof.certified_header, edit)));
const withAccount = (account: Partial<E.Account>) =>
  ofAccount(
    (proof) => (proof.account.value = rewritten(E.Account, proof.account.value, (it) => Object.assign(it, account))),
  );

test("the honest node proves all of it, through a change of set", async () => {
  assert.equal((await balance(client)).balance, 7n);
  assert.equal((await status(refunded.id)(client)).state, "refunded");
  const page = await deposits(client);
  assert.deepEqual(
    page.deposits.map(({ from, amount }) => [from, amount]),
    [
      [alice.address, 1n],
      [alice.address, 2n],
      [bob.address, 4n],
    ],
  );
  const rest = await client.deposits({ addresses: [payee], after: at(page.deposits, 0).id });
  assert.deepEqual(rest.deposits, page.deposits.slice(1));
  const { proof } = await (await fetch(`${honest}/api/v1/proofs/accounts/${payee}`)).json();
  assert.equal(decoded(E.CertifiedHeader, proof.certified_header).header.set.number, 1);
});

refuses("a higher balance", /not in the state/, balance, withAccount({ balance: 8n }));
refuses("an empty account", /not in the state/, balance, withAccount({ balance: 0n }));
refuses(
  "a balance without a proof",
  /no proof/,
  balance,
  editing("proofs/accounts", (it) => (it.proof = null)),
);
refuses("another account's proof", /not in the state/, balance, (path, ask) => ask(path.replace(payee, alice.address)));
refuses(
  "another key",
  /not in the state/,
  balance,
  ofAccount(({ keys }) => {
    keys.value = rewritten(E.AccountKeys, keys.value, (it) => (it.keys = [bob.address]));
  }),
);
refuses(
  "an altered header",
  /not its precommit/,
  balance,
  ofHeader(({ header }) => header.timeMs++),
);
refuses(
  "half of the signatures",
  /no quorum/,
  balance,
  ofHeader(({ signatures }) => signatures.splice(2)),
);
refuses(
  "a repeated signature",
  /twice/,
  balance,
  ofHeader(({ signatures }) => signatures.fill(at(signatures, 0))),
);
refuses(
  "a hidden change of set",
  /are missing/,
  balance,
  editing("set-changes", (it) => (it.set_changes = [])),
);
refuses(
  "a set of the liar's own",
  /hands over/,
  balance,
  editing("set-changes", (page) => {
    const seize = ({ next }: E.SetChange) => (at(next.members, 0).key = alice.publicKey);
    page.set_changes = page.set_changes.map((change: string) => rewritten(E.SetChange, change, seize));
  }),
);

test("a header without signatures needs a restart that the user trusts", async () => {
  const deceived = await connect(ofHeader(({ signatures }) => signatures.splice(0)));
  await assert.rejects(balance(deceived), { code: "unknown_restart" });
});

function signAsFirstSet(certified: E.CertifiedHeader): void {
  const set = { number: 0, hash: E.setHash(client.genesis.firstSet(0)) };
  Object.assign(certified.header, { set, nextSet: set });
  const precommit = E.precommitBytes(client.genesis.domain(0), certified.header, certified.round);
  certified.signatures = keys.map((key, index) => ({
    signer: at(validators, index).address,
    signature: key.sign(precommit),
  }));
}

test("a retired set's signatures count for nothing once any node shows that it has retired", async () => {
  const account = { balance: nro("1000"), nonce: 0, locked: 0n, incoming: 0n };
  const { path: leafPath, value: leafValue = "" } = E.accountEntry(payee, account);
  const forge = (certified: E.CertifiedHeader) => {
    const prevStateRoot = E.hashOf(2, E.Hash.encode(leafPath), E.Hash.encode(leafValue));
    Object.assign(certified.header, { height: 1_000, prevStateRoot });
    signAsFirstSet(certified);
  };
  const tampering: Tampering = async (path, ask) => {
    const answer = path.includes("set-changes") ? { set_changes: [] } : await ask();
    if (!answer.proof) return answer;
    answer.proof.certified_header = rewritten(E.CertifiedHeader, answer.proof.certified_header, forge);
    answer.proof.account.value = Buffer.from(E.Account.encode(account)).toString("base64");
    const onlyLeaf = Buffer.from(E.StateProof.encode({ steps: [], leafPath, leafValue })).toString("base64");
    answer.proof.account.state_proof = answer.proof.keys.state_proof = onlyLeaf;
    return answer;
  };
  // The limit of any light client, and the sign that the forgery is a good one.
  assert.equal((await balance(await connect(tampering))).balance, account.balance);
  let hasLied = () => {};
  const afterTheLie = new Promise<void>((resolve) => (hasLied = resolve));
  const late = await proxy(honest, async (_, ask) => (await afterTheLie, ask()));
  const first: Tampering = (path, ask) => (path.includes("set-changes") && hasLied(), tampering(path, ask));
  assert.equal((await balance(await connect(first, late))).balance, 7n);
});

function ofEvents(edit: (events: string[]) => unknown): Tampering {
  return editing("proofs/transactions", ({ proofs }) => edit(proofs[0].blocks[0].events));
}

refuses(
  "a higher amount",
  /not one of block/,
  status(paid.id),
  ofEvents((events) => {
    const raise = ({ event }: E.ProvenEvent) => event.TAG === "paid" && event.data.transfer.amount++;
    events[1] = rewritten(E.ProvenEvent, at(events, 1), raise);
  }),
);
refuses(
  "an event under another block",
  /not one of block/,
  status(refunded.id),
  editing("proofs/transactions", ({ proofs }) => {
    proofs[0].blocks[0].events.push(proofs[1].blocks[0].events[0]);
  }),
);

test("a claim, another transaction's proof or a part of the outputs proves nothing", async () => {
  const lies: Tampering[] = [
    editing("proofs/transactions", (answer) => (answer.proofs = [])),
    (path, ask) => ask(path.replace(paid.id, refunded.id)),
    ofEvents((events) => events.splice(1, 1)),
    ofEvents((events) => events.splice(2)),
  ];
  for (const lie of lies) {
    assert.deepEqual(await status(paid.id)(await connect(lie)), { id: paid.id, verified: false, state: "unknown" });
    assert.deepEqual(await status(paid.id)(await connect(lie, honest)), paid);
  }
});

const ofFeed = (edit: (page: Answer) => unknown) => editing("v1/events", edit);

refuses(
  "a deposit that is listed twice under two ids",
  /is no deposit/,
  deposits,
  ofFeed(({ events }) => {
    events.unshift({ ...events[0], id: events[0].id.replace(/\d+$/, (index: string) => Number(index) - 1) });
  }),
);
refuses(
  "another account's deposit",
  /another account/,
  (client) => client.deposits({ addresses: [alice.address] }),
  (path, ask) => ask(path === "/api/v1/events" ? `${path}?address=${payee}` : path),
);

test("a feed's false amount is not used, and one honest node makes up for a hidden deposit", async () => {
  const truth = await deposits(client);
  assert.deepEqual(await deposits(await connect(ofFeed(({ events }) => (events[0].change = "999")))), truth);
  const skipping = ofFeed((page) => Object.assign(page, { events: [], cursor: "5000" }));
  assert.deepEqual(await deposits(await connect(skipping, honest)), truth);
  const atTheEnd = await (await connect(skipping, honest)).deposits({ addresses: [payee], after: truth.cursor });
  assert.equal(atTheEnd.cursor, truth.cursor);
});

const hiding = ofFeed((page) => (page.events = []));
const down: Tampering = async () => assert.fail();

test("a feed does not go on by the word of fewer than half of the endpoints", async () => {
  const [dead, alsoDead] = [await proxy(honest, down), await proxy(honest, down)];
  await assert.rejects(deposits(await connect(hiding, dead, alsoDead)), { code: "no_answer", message: /from 2 / });
  assert.deepEqual(await deposits(await connect(hiding, dead, honest)), await deposits(client));
});

test("a feed stops before a deposit that a node lists and fails to prove", async () => {
  const busy = await proxy(honest, (path, ask) => (path.includes("proofs/events") ? down(path, ask) : ask()));
  assert.deepEqual(await deposits(await connect(hiding, busy)), { deposits: [], cursor: "", more: false });
  assert.deepEqual(await deposits(await connect((_, ask) => ask(), busy)), await deposits(client));
});

test("a feed takes no cursor that honest nodes would refuse", async () => {
  const luring = ofFeed((page) => Object.assign(page, { events: [], cursor: `0-${2 ** 32}` }));
  assert.deepEqual(await deposits(await connect(luring, honest)), await deposits(client));
});

/** A block that the retired set signs, with one or two events. */
function forgedBlock(height: number, ...events: E.Event[]) {
  const leaves = events.map((event) => E.hashOf(0, 6, E.Event.encode(event)));
  const hash = leaves.reduce((left, right) => E.hashOf(1, E.Hash.encode(left), E.Hash.encode(right)));
  const certified = decoded(E.CertifiedHeader, tip);
  Object.assign(certified.header, { height, eventsRoot: { hash, leaves: leaves.length } });
  signAsFirstSet(certified);
  return { certified, events: events.map((event, index) => ({ event, index, siblings: leaves.toSpliced(index, 1) })) };
}

function served({ certified, events }: ReturnType<typeof forgedBlock>): Answer {
  const base64 = (bytes: Uint8Array) => Buffer.from(bytes).toString("base64");
  const block = { height: certified.header.height, events: events.map((it) => base64(E.ProvenEvent.encode(it))) };
  return { certified_header: base64(E.CertifiedHeader.encode(certified)), blocks: [block] };
}

const otherId = "ab".repeat(32);
const transfer = { transaction: otherId, output: 0, from: alice.address, to: payee, amount: 9n, memo: "" };
const included = (transaction: string, sender: string, nonce: number): E.Event => ({
  TAG: "included",
  data: { transaction, sender, nonce, fee: 1n },
});

test("a node that lists no deposit still shows that the signers of a forged one have retired", async () => {
  const { cursor } = await deposits(client);
  const height = Number(cursor);
  const forging: Tampering = async (path, ask) => {
    if (path.includes("set-changes")) return { set_changes: [] };
    if (path.includes("proofs/events")) return served(forgedBlock(height, { TAG: "paid", data: { transfer } }));
    return path.endsWith("/events") ? { events: [{ id: `${height}-1`, kind: "deposit" }], cursor } : ask();
  };
  const newest = (client: Client) => client.deposits({ addresses: [payee], after: `${height - 1}` });
  assert.equal((await newest(await connect(forging))).deposits.length, 1);
  assert.deepEqual((await newest(await connect(forging, honest))).deposits, []);
});

test("a receipt is refused if its sender is of another shard, or a linked header names another set", () => {
  const check = (block: ReturnType<typeof forgedBlock>, ancestors: E.Header[] = []) => {
    const { height } = ancestors[0] ?? block.certified.header;
    const linked = [{ certified: block.certified, blocks: [{ height, events: block.events }], ancestors }];
    const receipt = { domain: client.genesis.domain(0), id: otherId, setChanges: [], blocks: [], linked };
    const file = { format: 2, receipt: Buffer.from(E.LinkedReceipt.encode(receipt)).toString("hex") };
    return verifyReceipt(file, client.genesis);
  };
  assert.throws(() => check(forgedBlock(2, included(otherId, bob.address, 0))), /cannot speak for/);
  const linkedAs = (number: number) => {
    const block = forgedBlock(2, included(otherId, alice.address, 0));
    const { header } = block.certified;
    const parent = { ...header, height: 1, set: { ...header.set, number } };
    header.parent = E.headerHash(parent);
    signAsFirstSet(block.certified);
    return check(block, [parent]);
  };
  assert.equal(linkedAs(0).height, 1);
  assert.throws(() => linkedAs(9), /no certificate leads/);
});

test("a retired set's own past neither refunds a new payment nor frees it for another nonce", async () => {
  const journal = new MemoryJournal();
  const payment = { to: payee, amount: 9n, reference: "new", timeoutMs: 20_000 };
  const pay = async (tampering: Tampering) => (await connect(tampering)).wallet(alice, { journal }).send(payment);
  const swallowing: Tampering = async (path, ask) => (path === "/api/v1/transactions" ? { id: "" } : ask());
  const { id } = await pay(swallowing);
  const { nonce } = await client.account(alice.address);
  const proving = (...events: E.Event[]) => ({ proofs: [served(forgedBlock(1, ...events))] });

  const bounced: E.Event = { TAG: "bounced", data: { transfer: { ...transfer, transaction: id }, peer: 1 } };
  const refunding: Tampering = async (path, ask) =>
    path.endsWith(id) ? proving(included(id, alice.address, nonce), bounced) : swallowing(path, ask);
  await assert.rejects(pay(refunding), { code: "false_proof", message: /was unused/ });

  const replacing: Tampering = async (path, ask) => {
    if (path === "/api/v1/transactions") return { error: { code: "nonce_used", message: "used", retryable: false } };
    if (path.endsWith(`/nonces/${nonce}`)) return { transaction: otherId };
    return path.endsWith(otherId) ? proving(included(otherId, alice.address, nonce)) : ask();
  };
  await assert.rejects(pay(replacing), { code: "false_proof", message: /was unused/ });
  assert.equal((await pay(swallowing)).id, id);
});

test("a false fee is not paid", async () => {
  const deceived = await connect(
    editing("proofs/parameters", ({ proof: { parameters } }) => {
      parameters.value = rewritten(E.Parameters, parameters.value, (it) => (it.fee_base *= 100n));
    }),
  );
  await assert.rejects(deceived.draft({ from: alice.address, to: payee, amount: 1n }), { code: "false_proof" });
});

test("a false genesis, another shard's node and answers of any shape are refused", async () => {
  const genesis = client.genesis.hash;
  const liar = await proxy(
    honest,
    editing("genesis", (file) => (file.genesis.accounts[0].balance = "1")),
  );
  await assert.rejects(devnet.connect({ genesis, shards: [[liar], [liar]] }), { code: "false_proof" });
  assert.equal((await devnet.connect({ genesis, shards: [[liar, honest], [liar]] })).genesis.hash, genesis);
  const swapped = await devnet.connect({ shards: devnet.options.shards.toReversed() });
  await assert.rejects(balance(swapped), { code: "wrong_network", message: /serves shard 1/ });
  for (const answer of [null, [], "text", { error: 1 }, { account: "/////w==" }]) {
    const garbled = await connect(async (path, ask) => (path === "/health" ? ask() : answer));
    await assert.rejects(balance(garbled), { code: "no_answer" });
  }
});

test("an endpoint that never answers is left behind", async () => {
  const patient = await connect(() => new Promise(() => {}), honest);
  for (const _ of [1, 2, 3]) assert.equal((await balance(patient)).balance, 7n);
});
