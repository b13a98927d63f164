// Asking one shard for proofs. Nothing leaves here as proven unless it leads back to the genesis.

import { ProvenEvent } from "../encoding/events.js";
import { CertifiedHeader, Header, SetChange } from "../encoding/headers.js";
import type { EventProof } from "../encoding/receipts.js";
import { type Entry, StateProof, isEntryOf } from "../encoding/state.js";
import { NeuroChainError, falseProof } from "../error.js";
import type { Json } from "../json.js";
import { checkDescent } from "../verify/events.js";
import type { Genesis } from "../verify/genesis.js";
import { SetHistory } from "../verify/sets.js";
import { type Endpoint, Endpoints, type Some } from "./endpoints.js";

/** The block that included a transaction, and for each other shard those of a verdict and of its delivery. */
export const MAX_BLOCKS = 128;
const HEADERS_PER_PAGE = 4_096;

/** One node's turn to prove something. */
export class Witness {
  /** All that it has had verified. */
  readonly headers: Header[] = [];

  constructor(
    readonly endpoint: Endpoint,
    readonly sets: SetHistory,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** Also learns the node's set changes, after the answer, so that they reach as far as its proofs do. */
  async ask(path: string): Promise<Json> {
    const answer = await this.endpoint.ask(path, this.signal);
    await this.catchUp();
    return answer;
  }

  /** Follows every set change that the node has. */
  async catchUp(): Promise<void> {
    for (let known = -1; known < this.sets.newest;) {
      known = this.sets.newest;
      const page = await this.endpoint.ask(`proofs/set-changes?trusted_set=${known}`, this.signal);
      for (const change of page.get("set_changes").list()) this.sets.follow(change.canonical(SetChange));
    }
  }

  certified(proof: Json): CertifiedHeader {
    const certified = proof.get("certified_header").canonical(CertifiedHeader);
    this.sets.verify(certified);
    this.headers.push(certified.header);
    return certified;
  }

  entry<T>(header: Header, json: Json, coder: { decode(bytes: Uint8Array): T }, entryOf: (value: T) => Entry): T {
    const value = json.get("value").canonical(coder);
    if (isEntryOf(header.prevStateRoot, entryOf(value), json.get("state_proof").canonical(StateProof))) return value;
    throw falseProof(`what it proves is not in the state before block ${header.height}`);
  }

  /** Fetches the headers that lead down to pruned blocks. The events are still to be verified. */
  async eventProof(proof: Json): Promise<EventProof> {
    // First, or a node could feed us headers without end.
    const certified = this.certified(proof);
    const blocks = proof.get("blocks").list(MAX_BLOCKS).map(readBlock);
    const lowest = Math.min(...blocks.map(({ height }) => height));
    const ancestors: Header[] = [];
    for (let child = certified.header; child.height > lowest; child = ancestors.at(-1) ?? child) {
      const first = Math.max(lowest, child.height - HEADERS_PER_PAGE);
      const path = `proofs/headers?first_height=${first}&last_height=${child.height - 1}`;
      const page = (await this.endpoint.ask(path, this.signal)).get("headers").list(HEADERS_PER_PAGE);
      if (page.length !== child.height - first) {
        throw new NeuroChainError("no_answer", `it lacks the headers below block ${child.height}`);
      }
      const headers = page.map((header) => header.canonical(Header));
      checkDescent(child, headers);
      ancestors.push(...headers);
    }
    return { certified, blocks: blocks.toSorted((a, b) => a.height - b.height), ancestors };
  }
}

function readBlock(block: Json): EventProof["blocks"][number] {
  const events = block.get("events").list();
  return { height: block.get("height").count(), events: events.map((event) => event.canonical(ProvenEvent)) };
}

export class Shard {
  readonly endpoints: Endpoints;
  #sets: SetHistory | undefined;

  constructor(
    readonly genesis: Genesis,
    readonly id: number,
    urls: string[],
    /** No block comes until a test asks for one, and the chain can be reverted. */
    readonly isStepped: boolean,
  ) {
    this.endpoints = new Endpoints(genesis.domain(id), urls);
  }

  sets(): SetHistory {
    if (!this.#sets || this.isStepped) this.#sets = new SetHistory(this.genesis, this.id);
    return this.#sets;
  }

  async proveAll<T>(
    question: (witness: Witness) => Promise<T>,
    signal: AbortSignal | undefined,
    isGood: (answer: T) => boolean = () => true,
  ): Promise<Some<T>> {
    const sets = this.sets();
    const ask = async (endpoint: Endpoint, signal: AbortSignal) => {
      const witness = new Witness(endpoint, sets, signal);
      return { witness, value: await question(witness) };
    };
    const standing: T[] = [];
    const failures = new Map<Endpoint, unknown>();
    for (const { witness, value } of await this.endpoints.askAll(ask, signal, ({ value }) => isGood(value))) {
      // A later answer may have shown that an earlier one's signers have retired.
      try {
        for (const header of witness.headers) sets.checkOffice(header);
        standing.push(value);
      } catch (failure) {
        failures.set(witness.endpoint, failure);
      }
    }
    if (standing.length === 0) throw this.endpoints.failure(failures);
    return standing as Some<T>;
  }
}
