// One call's work for one reference: getting its transaction to the nodes, and keeping it there until a block has it.

import { agreed } from "../ask/endpoints.js";
import type { Refusal } from "../ask/http.js";
import { findNonceUser, isAboutNonce, offer } from "../ask/transactions.js";
import type { Action } from "../encoding/transactions.js";
import { NeuroChainError } from "../error.js";
import type { Status } from "../verify/status.js";
import { type Order, meaningOf } from "./order.js";
import type { Payer } from "./payer.js";
import type { Attempt } from "./records.js";

const RESEND_MS = 1_000;
/** Another process may be about to use a nonce that looks abandoned. */
const VOID_AFTER_MS = 2_000;
const MAX_GAPS_AT_ONCE = 16;
/** What a new signature under the same nonce can mend. */
const RENEWABLE = ["expired", "fee_too_low", "wrong_signer", "too_few_signatures"];

export class Errand {
  /** The attempt that is proven to be in a block. */
  included: Attempt | undefined;
  /** Why the last offer was not taken. */
  obstacle: Refusal | undefined;
  #offered: { id: string; at: number } | undefined;
  #mayRenew = true;
  #gap: { nonce: number; since: number } | undefined;

  constructor(
    private readonly payer: Payer,
    private readonly order: Order,
    private readonly action: Action,
  ) {}

  /** Does what is due now. `undefined` until a node has taken the transaction. */
  async step(signal: AbortSignal): Promise<Status | undefined> {
    const { payer, order, action } = this;
    if (this.included) return payer.statusOf(this.included, signal);
    const attempts = await payer.records.attempts(order.reference);
    const [first, last] = [attempts[0], attempts.at(-1)];
    if (!first || !last) {
      await payer.signAnew(order, action, attempts, signal);
      return this.step(signal);
    }
    if (meaningOf(first.intent.action) !== meaningOf(action)) {
      const problem = `the reference ${JSON.stringify(order.reference)} was used for something else, in ${first.id}`;
      throw new NeuroChainError("reference_used", problem);
    }
    const status = await payer.statusOf(last, signal);
    if (status.verified) this.included = last;
    if (status.verified) return status;
    if (this.#offered?.id !== last.id || Date.now() > this.#offered.at + RESEND_MS) {
      if (await this.#send(attempts, last, signal)) return this.step(signal);
    }
    return this.obstacle ? undefined : { id: last.id, verified: false, state: "pending" };
  }

  /** True if there is now another transaction to look at. */
  async #send(attempts: Attempt[], last: Attempt, signal: AbortSignal): Promise<boolean> {
    const { payer, order } = this;
    const [{ records, shard }, { reference }, { nonce }] = [payer, order, last.intent];
    await records.open(reference);
    await records.claimNonce(nonce, reference);
    const refusal = await offer(shard, last, signal);
    [this.#offered, this.obstacle] = [{ id: last.id, at: Date.now() }, refusal];
    if (!refusal || refusal.retryable) {
      await this.#fillGaps(nonce, signal);
      return false;
    }
    // Whatever the nodes object to, an earlier attempt may be in a block.
    const user = await findNonceUser(shard, payer.account, nonce, signal, last.after);
    this.included = attempts.find(({ id }) => id === user?.id);
    if (this.included) return true;
    if (user) {
      await payer.nonces.note(user);
      await records.releaseNonce(nonce, reference);
      if (last.cancels) throw cancelled(reference);
      await payer.signAnew(order, this.action, attempts, signal);
      return true;
    }
    if (isAboutNonce(refusal)) return false;
    if (this.#mayRenew && RENEWABLE.includes(refusal.reason)) {
      this.#mayRenew = false;
      await payer.renew(order, attempts, last, signal);
      return true;
    }
    // The next payment takes the nonce, and so rules this one out. Only its own reference sends it again.
    await records.releaseNonce(nonce, reference);
    await records.close(reference);
    throw refusal;
  }

  /** A transaction waits until every lower nonce is used. Their holders may have crashed, or been refused. */
  async #fillGaps(own: number, signal: AbortSignal): Promise<void> {
    const { payer } = this;
    const { shard, records, account } = payer;
    const claims = await shard.endpoints.askAll(
      async (endpoint, signal) => (await endpoint.ask(`accounts/${account}`, signal)).get("next_nonce").count(),
      signal,
    );
    const first = agreed(claims);
    if (this.#gap?.nonce !== first) this.#gap = { nonce: first, since: Date.now() };
    const isOld = Date.now() > this.#gap.since + VOID_AFTER_MS;
    for (let nonce = first; nonce < Math.min(own, first + MAX_GAPS_AT_ONCE); nonce++) {
      const holder = await records.holderOf(nonce);
      const held = holder === undefined ? undefined : (await records.attempts(holder)).at(-1);
      if (held?.intent.nonce === nonce) {
        const refusal = await offer(shard, held, signal);
        if (!refusal || refusal.retryable || isAboutNonce(refusal)) continue;
      }
      if (isOld) await offer(shard, await payer.signVoid(nonce, signal), signal);
    }
  }
}

export function cancelled(reference: string): NeuroChainError {
  return new NeuroChainError("cancelled", `the reference ${JSON.stringify(reference)} was cancelled, and pays nothing`);
}
