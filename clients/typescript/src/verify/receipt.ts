// A receipt: all that it takes to get from the genesis to a transaction's outcome, with no node.

import { hex } from "@scure/base";
import { type EventProof, LinkedReceipt, PlainReceipt } from "../encoding/receipts.js";
import { falseProof } from "../error.js";
import { Json, jsonFile } from "../json.js";
import { verifyEvents } from "./events.js";
import type { Genesis } from "./genesis.js";
import { SetHistory } from "./sets.js";
import { type ProvenStatus, readStatus } from "./status.js";

const LINKED_FORMAT = 2;

/** Checks a file of `client.receipt` or of `wallet status --receipt`. Read `state`: a refund has a receipt too. */
export function verifyReceipt(file: string | object, genesis: Genesis): ProvenStatus {
  const json = Json.ofFile(file, "the receipt", LINKED_FORMAT);
  const isLinked = json.get("format").count() === LINKED_FORMAT;
  const decode = (bytes: Uint8Array) =>
    isLinked ? LinkedReceipt.decode(bytes) : { ...PlainReceipt.decode(bytes), linked: [] };
  const { domain, id, setChanges, blocks, linked } = json.get("receipt").read((text) => decode(hex.decode(text)));
  if (domain.genesisHash !== genesis.hash || domain.shard >= genesis.shards) {
    throw falseProof(`the receipt is of another network, with the genesis ${domain.genesisHash}`);
  }
  const sets = new SetHistory(genesis, domain.shard);
  for (const change of setChanges) sets.follow(change);
  const own = blocks.map(({ certified, events }) => ({
    certified,
    blocks: [{ height: certified.header.height, events }],
    ancestors: [],
  }));
  const status = readStatus(id, verifyEvents([...own, ...linked], sets), genesis);
  if (!status) throw falseProof("the receipt does not hold the whole transaction");
  return status;
}

export function receiptFile(id: string, proofs: EventProof[], sets: SetHistory): string {
  const newestSigners = Math.max(0, ...proofs.map(({ certified }) => certified.header.set.number));
  const own = proofs.filter(({ ancestors }) => ancestors.length === 0);
  const linked = proofs.filter(({ ancestors }) => ancestors.length > 0);
  const plain = {
    domain: sets.genesis.domain(sets.shard),
    id,
    setChanges: sets.changes.slice(0, newestSigners),
    blocks: own.map(({ certified, blocks }) => ({ certified, events: blocks.flatMap(({ events }) => events) })),
  };
  return linked.length > 0
    ? jsonFile({ format: LINKED_FORMAT, receipt: hex.encode(LinkedReceipt.encode({ ...plain, linked })) })
    : jsonFile({ format: 1, receipt: hex.encode(PlainReceipt.encode(plain)) });
}
