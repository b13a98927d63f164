// Handing a transaction to the nodes, and finding out what became of it.

import { base64 } from "@scure/base";
import type { EventProof } from "../encoding/receipts.js";
import { type Transaction, protobufOf } from "../encoding/transactions.js";
import { badInput, falseProof } from "../error.js";
import { verifyEvents } from "../verify/events.js";
import type { SetHistory } from "../verify/sets.js";
import { type ProvenStatus, type Status, progressOf, readStatus } from "../verify/status.js";
import { type Endpoint, best } from "./endpoints.js";
import { Refusal } from "./http.js";
import { MAX_BLOCKS, type Shard, type Witness } from "./shard.js";

export interface Finding {
  status: Status;
  proofs: EventProof[];
  sets: SetHistory;
}

/** The furthest that any node proves. `after` is a height up to which no block can have it. */
export async function findTransaction(shard: Shard, id: string, signal?: AbortSignal, after = 0): Promise<Finding> {
  const findings = await shard.proveAll((witness) => askTransaction(witness, id, after), signal);
  return best(findings, ({ status }) => progressOf(status));
}

/** The transaction that is proven to have used a nonce, if a node names one. It was unused at the height `after`. */
export async function findNonceUser(
  shard: Shard,
  sender: string,
  nonce: number,
  signal: AbortSignal,
  after = 0,
): Promise<ProvenStatus | undefined> {
  const question = async (witness: Witness) => {
    const named = await witness.endpoint.ask(`accounts/${sender}/nonces/${nonce}`, signal).catch((failure) => {
      if (!(failure instanceof Refusal) || failure.retryable) throw failure;
    });
    if (!named) return undefined;
    const { status } = await askTransaction(witness, named.get("transaction").read(checkId), after);
    if (status.verified && (status.sender !== sender || status.nonce !== nonce)) {
      throw falseProof(`the transaction that it names has not used nonce ${nonce} of ${sender}`);
    }
    return status.verified ? status : undefined;
  };
  return (await shard.proveAll(question, signal)).find((user) => user !== undefined);
}

/** `undefined` if any node has taken it. Otherwise the refusal that leaves the most hope. */
export async function offer(
  shard: Shard,
  transaction: Transaction,
  signal?: AbortSignal,
): Promise<Refusal | undefined> {
  const body = { transaction: base64.encode(protobufOf(transaction)) };
  const question = async (endpoint: Endpoint, signal: AbortSignal) => {
    try {
      (await endpoint.ask("transactions", signal, body)).get("id").text();
      return undefined;
    } catch (failure) {
      if (failure instanceof Refusal) return failure;
      throw failure;
    }
  };
  const hope = (refusal: Refusal | undefined) => (!refusal ? 3 : isAboutNonce(refusal) ? 2 : Number(refusal.retryable));
  return best(await shard.endpoints.askAll(question, signal), hope);
}

export function isAboutNonce({ reason }: Refusal): boolean {
  return reason === "nonce_used" || reason === "nonce_taken";
}

export function checkId(text: string): string {
  const id = text.trim().toLowerCase();
  if (!/^[0-9a-f]{64}$/.test(id)) throw badInput("a transaction's id is 64 hex digits");
  return id;
}

async function askTransaction(witness: Witness, id: string, after: number): Promise<Finding> {
  const { sets } = witness;
  const answer = await witness.ask(`proofs/transactions/${id}`);
  const proofs: EventProof[] = [];
  for (const proof of answer.get("proofs").list(MAX_BLOCKS)) proofs.push(await witness.eventProof(proof));
  const claim = answer.get("state").value;
  const state = claim === "pending" || claim === "expired" ? claim : "unknown";
  const status = readStatus(id, verifyEvents(proofs, sets), sets.genesis) ?? { id, verified: false, state };
  // The keys of a retired set can sign any past within its term, and have nothing at stake.
  if (status.verified && status.height <= after) {
    throw falseProof(`it puts ${id} in block ${status.height}, though its nonce was unused after block ${after}`);
  }
  return { status, proofs, sets };
}
