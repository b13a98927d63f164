// Proofs across what happens to a chain over time: a new protocol version, pruning and a restart.

import assert from "node:assert/strict";
import { appendFile, chmod, cp, readFile, writeFile } from "node:fs/promises";
import { test } from "node:test";
import { Client, Genesis, Key, MemoryJournal, nro, verifyReceipt } from "@neurochain/client";
import * as E from "@neurochain/client/encoding";
import { readKey, readNetwork } from "@neurochain/client/node";
import { REPOSITORY, at, background, scratch, startDevnet, waitFor } from "./devnet.js";
import { editing, proxy, rewritten } from "./proxy.js";

const CREDITED = "495ae35c3d6c8af97993d268aa2ff00ffafcff12ccb0b8b99678555fe250af5b";

const get = async (url: string) => (await fetch(url)).json();

test("a chain of release 0.1.0 is proven under both protocol versions, also where it is pruned", async () => {
  const dir = await scratch();
  await cp(`${REPOSITORY}/tests/network/formats/1`, dir, { recursive: true });
  for (const key of ["home/keys/consensus.key", "alice.key"]) await chmod(`${dir}/${key}`, 0o600);
  await appendFile(`${dir}/home/config.toml`, "sync_history_blocks = 1\n");
  const listen = ["quic", "grpc", "http"].flatMap((api) => [`--${api}-listen`, "127.0.0.1:0"]);
  const words = ["node", "--home", `${dir}/home`, "--empty-block-ms", "20", "--log-format", "json", ...listen];
  const http = `http://${JSON.parse(await background(words, "stderr", /"http":/)).fields.http}`;
  await waitFor("version 2", async () => (await get(`${http}/health`)).protocol_version === 2);
  await waitFor("pruning", () => readFile(`${dir}/home/data/blocks/00000002.log`).then(() => false, Boolean));

  const genesis = await readFile(`${dir}/home/genesis.json`, "utf8");
  const connect = (url: string) => Client.connect({ genesis, shards: [[url], [url]], journal: new MemoryJournal() });
  const client = await connect(http);
  const receipt = await client.receipt(CREDITED, { shard: 0 });
  assert.equal(JSON.parse(receipt).format, 2);
  const old = verifyReceipt(receipt, client.genesis);
  assert.deepEqual([old.state, at(old.outputs, 0).amount], ["credited", nro("12.5")]);

  const breakLink = editing("proofs/headers", ({ headers }) => {
    headers[0] = rewritten(E.Header, headers[0], (header) => header.timeMs++);
  });
  const deceived = await connect(await proxy(http, breakLink));
  await assert.rejects(deceived.status(CREDITED, { shard: 0 }), { code: "false_proof", message: /not its parent/ });

  const [wallet, to] = [
    client.wallet(await readKey(`${dir}/alice.key`)),
    Key.generate({ shard: 0, shards: 2 }).address,
  ];
  await assert.rejects(wallet.pay({ ...at(old.outputs, 0), reference: "rent", ignoreChannel: true }), {
    code: "paid_elsewhere",
  });
  await wallet.pay({ to, amount: 9n, reference: "new" });
  assert.equal((await client.balance(to)).balance, 9n);
  assert.equal(at((await client.deposits({ addresses: [to] })).deposits, 0).amount, 9n);
});

test("a restart counts only on the user's word, and then rules out the history that it replaced", async () => {
  const devnet = await startDevnet("--shards", "1", "--validators", "2");
  const { alice, bob, folder } = devnet;
  const [survivor, lost] = [at(devnet.nodes, 0), at(devnet.nodes, 1)];
  const before = await devnet.client.wallet(alice).pay({ to: bob.address, amount: 1n, reference: "before" });
  const oldAnswer = await get(`${survivor.http}/api/v1/proofs/accounts/${bob.address}`);
  await devnet.command("devnet stop --dir devnet all");
  await devnet.command(`restart make --home ${survivor.home} --out restart.json --survivor ${survivor.address}`);
  const file = await readFile(`${folder}/restart.json`, "utf8");
  const { hash, height } = JSON.parse(file).restart;
  await devnet.command(`restart adopt restart.json --hash ${hash} --home ${survivor.home}`);
  await devnet.command(`devnet start --dir devnet ${survivor.name}`);
  await waitFor("new blocks", async () => (await get(`${survivor.http}/health`)).height > height + 1);

  await assert.rejects(devnet.client.balance(bob.address), { code: "unknown_restart" });
  await assert.rejects(devnet.connect({ restarts: ["0".repeat(64)] }), { code: "unknown_restart" });
  const client = await devnet.connect({ restarts: [hash] });
  const after = await client.wallet(alice).pay({ to: bob.address, amount: 2n, reference: "after" });
  assert.deepEqual(await client.status(before.id), before);

  await devnet.command(`restart add restart.json --hash ${hash}`);
  const { genesis } = await Client.connect(await readNetwork(devnet.network));
  const receipt = await client.receipt(after.id);
  assert.deepEqual(verifyReceipt(receipt, genesis), after);
  assert.throws(() => verifyReceipt(receipt, devnet.client.genesis), { code: "unknown_restart" });
  assert.throws(() => Genesis.fromFile(devnet.options.genesis, [file.replace(hash, "0".repeat(64))]), /altered/);
  await writeFile(`${folder}/receipt.json`, receipt);
  assert.equal((await devnet.command("wallet verify receipt.json")).state, "credited");

  const keys = await Promise.all([survivor, lost].map(({ home }) => readKey(`${home}/keys/consensus.key`)));
  oldAnswer.proof.certified_header = rewritten(E.CertifiedHeader, oldAnswer.proof.certified_header, (certified) => {
    certified.header.height = height + 1_000;
    const precommit = E.precommitBytes(genesis.domain(0), certified.header, certified.round);
    certified.signatures = keys.map((key, index) => ({
      signer: at(devnet.nodes, index).address,
      signature: key.sign(precommit),
    }));
  });
  const oldSet = await proxy(survivor.http, async (path, ask) =>
    path.includes("set-changes") ? { set_changes: [] } : path.includes("proofs/accounts") ? oldAnswer : ask(),
  );
  const deceived = await devnet.connect({ restarts: [file], shards: [[oldSet]] });
  await assert.rejects(deceived.balance(bob.address), { code: "false_proof", message: /replaced/ });
});
