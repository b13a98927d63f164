// The values in docs/encoding.md, which a Rust test keeps equal to the node's, and what needs no network.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { inspect } from "node:util";
import { Genesis, Key, formatNro, nro, parseAddress, shardOf, verifyReceipt } from "@neurochain/client";
import * as E from "@neurochain/client/encoding";
import { ml_dsa65 } from "@noble/post-quantum/ml-dsa.js";
import { REPOSITORY, at } from "./devnet.js";

const read = (path: string) => readFile(`${REPOSITORY}/${path}`, "utf8");
const manual = await read("docs/encoding.md");
const firstGenesis = await read("tests/network/formats/1/home/genesis.json");

function vector(name: string): string {
  const [, lines = ""] = new RegExp(`^${name}:\\n((?:  .+\\n)+)`, "m").exec(manual) ?? assert.fail(name);
  return lines.replace(/\s/g, "");
}

const bytes = (name: string) => Uint8Array.from(Buffer.from(vector(name), "hex"));
const seed = (byte: number) => new Uint8Array(32).fill(byte);
const [alice, bob] = [Key.fromSeed(seed(1)), Key.fromSeed(seed(2))];
const { parameters } = JSON.parse(firstGenesis).genesis;
const genesis = Genesis.fromFile({
  format: 1,
  genesis: {
    name: "example",
    shards: 1,
    parameters: { ...parameters, epoch_blocks: 10_000 },
    reward_pool: "0",
    validators: [
      {
        address: `${bob.address}.node`,
        stake: "10000000000",
        consensus_key: Buffer.from(bob.publicKey).toString("hex"),
      },
    ],
    accounts: [{ address: alice.address, balance: "100000000" }],
  },
});

test("addresses, the genesis and a transaction match the vectors", () => {
  assert.deepEqual([alice.address, bob.address, genesis.hash], ["alice", "bob", "genesis hash"].map(vector));
  assert.equal(`${shardOf(alice.address, 16)}`, vector("alice's shard of 16"));
  const action: E.Action = { TAG: "pay", data: [{ to: bob.address, amount: nro("12.5"), memo: "rent" }] };
  const fee = E.leastFee(genesis.parameters, action, 1);
  const intent = { domain: genesis.domain(0), sender: alice.address, nonce: 0, fee, lastValidHeight: 100n, action };
  assert.deepEqual(E.signingBytes(intent), bytes("signed bytes"));
  assert.equal(E.transactionId(intent), vector("transaction id"));
  const signature = ml_dsa65.sign(bytes("signed bytes"), ml_dsa65.keygen(seed(1)).secretKey, { extraEntropy: false });
  assert.equal(E.hashOf(signature), vector("hash of the signature"));
  const transaction = E.Transaction.encode({ intent, signatures: [{ publicKey: alice.publicKey, signature }] });
  assert.equal(E.hashOf(0, 0, transaction), vector("transaction leaf hash"));
});

test("a header and its proofs match the vectors, and no altered byte passes", () => {
  const header = E.Header.decode(bytes("header"));
  assert.equal(E.headerHash(header), vector("header hash"));
  assert.equal(E.setHash(genesis.firstSet(0)), vector("set hash"));
  assert.deepEqual(E.precommitBytes(genesis.domain(0), header, 0), bytes("precommit"));
  const entry = E.accountEntry(alice.address, { balance: 87_498_996n, nonce: 1, locked: 0n, incoming: 0n });
  const checks: [string, (proof: Uint8Array) => boolean][] = [
    ["proven event", (proof) => E.isEventOf(header.eventsRoot, E.ProvenEvent.decode(proof))],
    ["alice's state proof", (proof) => E.isEntryOf(vector("state root"), entry, E.StateProof.decode(proof))],
  ];
  for (const [name, holds] of checks) {
    const proof = bytes(name);
    assert(holds(proof), name);
    for (const [place, byte] of proof.entries()) {
      assert.throws(() => assert(holds(proof.with(place, byte ^ 1))), `byte ${place} of ${name}`);
    }
  }
});

test("derived keys match the vectors", () => {
  const vectors = [...manual.matchAll(/shards (\d+), shard (\d+), index (\d+): attempt \d+\n.*\n {2}(\w+)/g)];
  assert.equal(vectors.length, 4);
  for (const [, shards, shard, index = "", address] of vectors) {
    assert.equal(alice.derive({ shards: Number(shards), shard: Number(shard), index: BigInt(index) }).address, address);
  }
});

test("every event of the manual has a coder", async () => {
  const table = at(at(manual.split("## Events"), 1).split("GetTransaction"), 0);
  const events = [...table.matchAll(/^\| (\d+) \| (\w+) \|/gm)];
  assert(events.length > 24);
  for (const [, number, name = ""] of events) {
    const zeros = (length: number) => Uint8Array.of(Number(number), ...new Uint8Array(length));
    const read = (length: number) => Promise.resolve().then(() => E.Event.decode(zeros(length)).TAG.toLowerCase());
    assert.equal(await Promise.any([...Array(160).keys()].map(read)), name.toLowerCase());
  }
});

test("receipts of release 0.1.0 hold, for their own network only", async () => {
  const first = Genesis.fromFile(`\ufeff${firstGenesis.replaceAll("\n", "\r\n")}`);
  for (const state of ["credited", "refunded"]) {
    const receipt = await read(`tests/network/formats/receipts-1/${state}.json`);
    assert.equal(verifyReceipt(receipt, first).state, state);
    assert.throws(() => verifyReceipt(receipt, genesis), { code: "false_proof", message: /another network/ });
    assert.throws(() => verifyReceipt(receipt.replace(/..(?="\s*}\s*$)/, ""), first), { code: "bad_input" });
  }
});

test("a phrase is read as people write it down, and a key shows no secret", () => {
  const words = alice.phrase().split(" ");
  const numbered = words.map((word, index) => `${index + 1}. ${word.toUpperCase()}`).join("\r\n");
  assert.equal(Key.fromPhrase(numbered).address, alice.address);
  assert.throws(() => Key.fromPhrase(words.slice(1).join(" ")), /24 words, not 23/);
  assert.throws(() => Key.fromPhrase(words.with(4, "neuro").join(" ")), /word 5 /);
  assert.throws(() => Key.fromPhrase(words.with(0, "zoo").join(" ")), /checksum/);
  assert.deepEqual(Object.keys(JSON.parse(JSON.stringify(alice))), ["address", "publicKey"]);
  assert.doesNotMatch(inspect(alice, { showHidden: true }), /seed|secret/);
});

test("amounts are exact, and addresses are checked", () => {
  for (const text of ["0", "0.000001", "12.5", "18446744073709.551615"]) assert.equal(formatNro(nro(text)), text);
  for (const bad of ["", "1,000", "1e3", "-1", "0.0000001", 12.5]) {
    assert.throws(() => nro(bad as string), { code: "bad_input" });
  }
  assert.equal(parseAddress(` ${alice.address.toUpperCase()}.NODE\n`), `${alice.address}.node`);
  assert.throws(() => parseAddress(alice.address.replace("xpl", "xlp")), /mistyped/);
  assert.equal(E.Text.decode(E.Text.encode("\ufeffmemo")), "\ufeffmemo");
});
