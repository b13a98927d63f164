// Accounts and parameters, as the newest certified state proves them.

import type { Header } from "../encoding/headers.js";
import {
  Account,
  AccountKeys,
  Parameters,
  accountEntry,
  firstKey,
  keysEntry,
  parametersEntry,
} from "../encoding/state.js";
import { falseProof } from "../error.js";
import { CERTIFICATE_WAIT_MS, POLL_MS, sleep } from "../time.js";
import { agreed, best } from "./endpoints.js";
import type { Shard, Witness } from "./shard.js";

/** A newest block older than this means that the nodes are behind, or that the shard has stopped. */
const STALE_AFTER_MS = 60_000;

export interface AccountState {
  /** Spendable. */
  balance: bigint;
  /** How many transactions it has sent. */
  nonce: number;
  /** On its way out, and may still come back. */
  locked: bigint;
  /** Prepared for this account, and may still be refunded to its sender. */
  incoming: bigint;
  /** How many of its `keys` must sign. */
  threshold: number;
  /** Each key's plain address. */
  keys: string[];
  /** The block after which the account stood so. */
  height: number;
}

export interface Balance extends AccountState {
  /** The proof is over a minute old by this machine's clock, so the account may have changed since. */
  stale: boolean;
}

export interface AccountView {
  proven: Balance;
  /** One block later, on the word of the node with the newest proof. */
  claimed: AccountState;
  /** On the word of most nodes: the first nonce that neither a block nor a mempool has used. */
  nextNonce: number;
}

export async function viewAccount(shard: Shard, address: string, signal?: AbortSignal): Promise<AccountView> {
  const question = (witness: Witness) => askAccount(shard, witness, address);
  const answers = await shard.proveAll(question, signal, ({ proven }) => !proven.stale);
  const newest = best(answers, ({ certifiedHeight }) => certifiedHeight);
  return { ...newest, nextNonce: agreed(answers.map(({ nextNonce }) => nextNonce)) };
}

/** If the account has just changed, this waits a block for the proof. */
export async function provenBalance(shard: Shard, address: string, signal?: AbortSignal): Promise<Balance> {
  const deadline = Date.now() + (shard.isStepped ? 0 : CERTIFICATE_WAIT_MS);
  let { proven, claimed } = await viewAccount(shard, address, signal);
  const contents = (state: AccountState) => [state.balance, state.nonce, state.locked, state.incoming].join();
  const isCurrent = () => contents(proven) === contents(claimed) || proven.height >= claimed.height;
  while (!(claimed.height > 0 ? isCurrent() : !proven.stale) && Date.now() < deadline) {
    await sleep(POLL_MS, signal);
    const next = await viewAccount(shard, address, signal);
    if (next.proven.height >= proven.height) proven = next.proven;
    if (claimed.height === 0) claimed = next.claimed;
  }
  return proven;
}

export async function provenParameters(shard: Shard, signal?: AbortSignal): Promise<Parameters> {
  const question = async (witness: Witness) => {
    const proof = (await witness.ask("proofs/parameters")).get("proof").optional();
    if (!proof) return { header: undefined, parameters: shard.genesis.parameters };
    const { header } = witness.certified(proof);
    return { header, parameters: witness.entry(header, proof.get("parameters"), Parameters, parametersEntry) };
  };
  const answers = await shard.proveAll(question, signal, ({ header }) => !isStale(shard, header));
  return best(answers, ({ header }) => header?.height ?? 0).parameters;
}

function isStale(shard: Shard, header: Header | undefined): boolean {
  return !shard.isStepped && (!header || Date.now() - header.timeMs > STALE_AFTER_MS);
}

async function askAccount(shard: Shard, witness: Witness, address: string) {
  const answer = await witness.ask(`proofs/accounts/${address}`);
  const [account, keys] = [answer.get("account").canonical(Account), answer.get("keys").canonical(AccountKeys)];
  const claimed: AccountState = { ...account, ...keys, height: answer.get("height").count() };
  const proof = answer.get("proof").optional();
  const header = proof && witness.certified(proof).header;
  let proven: AccountState;
  if (proof && header) {
    proven = {
      ...witness.entry(header, proof.get("account"), Account, (account) => accountEntry(address, account)),
      ...witness.entry(header, proof.get("keys"), AccountKeys, (keys) => keysEntry(address, keys)),
      height: header.height - 1,
    };
  } else if (claimed.height === 0) {
    const balance = shard.genesis.firstBalance(address);
    proven = { balance, nonce: 0, locked: 0n, incoming: 0n, ...firstKey(address), height: 0 };
  } else {
    throw falseProof("it gives no proof of the account");
  }
  const [stale, nextNonce] = [isStale(shard, header), answer.get("next_nonce").count()];
  return { proven: { ...proven, stale }, claimed, nextNonce, certifiedHeight: header?.height ?? 0 };
}
