// Signing at most one transaction that can pay for each reference.
//
// Each is in the journal before it is on the wire. A reference may get several under one nonce, of which the chain
// takes one at most. It moves to another nonce only on proof that a stranger to it has used the first.

import { formatNro, sum } from "../amount.js";
import { type AccountView, provenParameters, viewAccount } from "../ask/accounts.js";
import type { Shard } from "../ask/shard.js";
import { findTransaction } from "../ask/transactions.js";
import {
  type Action,
  type Intent,
  leastFee,
  outputsOf,
  signingBytes,
  transactionId,
} from "../encoding/transactions.js";
import { NeuroChainError } from "../error.js";
import type { Signer } from "../key.js";
import type { Network } from "../network.js";
import type { Status } from "../verify/status.js";
import type { Journal } from "./journal.js";
import { Nonces } from "./nonces.js";
import { type Order, voidOf } from "./order.js";
import { type Attempt, Records } from "./records.js";
import { drawExpiry, quorumOf, signWith } from "./signing.js";
import { checkTerms } from "./terms.js";

export class Payer {
  readonly shard: Shard;
  readonly records: Records;
  readonly nonces: Nonces;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(
    readonly network: Network,
    readonly account: string,
    private readonly signers: Signer[],
    journal: Journal,
  ) {
    this.shard = network.homeOf(account);
    this.records = new Records(journal, network.genesis.hash, account);
    this.nonces = new Nonces(this.shard, account, this.records);
  }

  async statusOf({ id, after }: Attempt, signal: AbortSignal): Promise<Status> {
    return (await findTransaction(this.shard, id, signal, after)).status;
  }

  /** `earlier` is empty, or its last nonce is proven to be used by none of them. Another call may come first. */
  signAnew(order: Order, action: Action, earlier: Attempt[], signal: AbortSignal): Promise<void> {
    const { account: sender, records } = this;
    return this.#inTurn(async () => {
      if ((await records.attempts(order.reference)).length > earlier.length) return;
      const view = await viewAccount(this.shard, sender, signal);
      const signers = this.#quorum(view);
      const fee = await checkTerms(this.network, { sender, action, signatures: signers.length }, order, signal);
      const nonce = await this.nonces.claim(order, action, (earlier.at(-1)?.intent.nonce ?? -1) + 1, view, signal);
      try {
        checkFunds(sender, fee + sum(outputsOf(action).map(({ amount }) => amount)), view);
        const role = { cancels: false, after: view.proven.height };
        await this.#record(order.reference, earlier.length, { nonce, fee, action }, role, signers, view);
      } finally {
        const last = (await records.attempts(order.reference)).at(-1);
        if (last?.intent.nonce !== nonce) await records.releaseNonce(nonce, order.reference);
      }
    });
  }

  /** Signs the last attempt again under its nonce, with today's fee, keys and expiry. */
  async renew(order: Order, attempts: Attempt[], last: Attempt, signal: AbortSignal): Promise<void> {
    const { sender, nonce, action } = last.intent;
    const view = await viewAccount(this.shard, sender, signal);
    const signers = this.#quorum(view);
    const fee = await checkTerms(this.network, { sender, action, signatures: signers.length }, order, signal);
    await this.#record(order.reference, attempts.length, { nonce, fee, action }, last, signers, view);
  }

  /** Signs a void transaction under the last attempt's nonce, with the fee that a mempool asks for replacing it. */
  async outbid(reference: string, attempts: Attempt[], last: Attempt, signal: AbortSignal): Promise<void> {
    const { nonce } = last.intent;
    const rivals = attempts.filter(({ intent }) => intent.nonce === nonce);
    const bids = rivals.map(({ intent: { fee } }) => fee + (fee + 9n) / 10n);
    const { view, signers, action, least } = await this.#planVoid(signal);
    const fee = bids.reduce((highest, bid) => (bid > highest ? bid : highest), least);
    await this.#record(reference, attempts.length, { nonce, fee, action }, { ...last, cancels: true }, signers, view);
  }

  /** For a nonce that nobody holds, and behind which a payment waits. It belongs to no reference. */
  async signVoid(nonce: number, signal: AbortSignal): Promise<Signed> {
    const { view, signers, action, least: fee } = await this.#planVoid(signal);
    return this.#sign("", { nonce, fee, action }, signers, view);
  }

  async #planVoid(signal: AbortSignal) {
    const [view, action] = [await viewAccount(this.shard, this.account, signal), voidOf(this.account)];
    const signers = this.#quorum(view);
    return {
      view,
      signers,
      action,
      least: leastFee(await provenParameters(this.shard, signal), action, signers.length),
    };
  }

  async #record(reference: string, place: number, plan: Plan, role: Role, signers: Signer[], view: AccountView) {
    const signed = await this.#sign(reference, plan, signers, view);
    await this.records.open(reference);
    await this.records.addAttempt(reference, place, { ...signed, cancels: role.cancels, after: role.after });
  }

  async #sign(reference: string, plan: Plan, signers: Signer[], view: AccountView): Promise<Signed> {
    for (;;) {
      const [domain, lastValidHeight] = [this.shard.endpoints.domain, drawExpiry(view.proven.height)];
      const intent = { ...plan, domain, sender: this.account, lastValidHeight };
      const id = transactionId(intent);
      if (!(await this.records.claimId(id, reference))) continue;
      return { id, intent, signatures: await Promise.all(signers.map((by) => signWith(by, signingBytes(intent)))) };
    }
  }

  /** A change of keys is proven a block late. */
  #quorum({ claimed, proven }: AccountView): Signer[] {
    const signers = quorumOf(this.signers, claimed) ?? quorumOf(this.signers, proven);
    if (signers) return signers;
    const needed = `${this.account} takes the signatures of ${proven.threshold} of ${proven.keys.join(", ")}`;
    throw new NeuroChainError("wrong_keys", `${needed}, and the wallet has too few of those keys`);
  }

  /** One at a time, so that a program's payments get their nonces in the order of its calls. */
  #inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.#turn.then(work);
    this.#turn = done.catch(() => {});
    return done;
  }
}

type Plan = Pick<Intent, "nonce" | "fee" | "action">;
type Role = Pick<Attempt, "cancels" | "after">;
type Signed = Omit<Attempt, keyof Role>;

function checkFunds(sender: string, needed: bigint, { proven, claimed }: AccountView): void {
  if (needed <= proven.balance || needed <= claimed.balance) return;
  const message = `${sender} has ${formatNro(claimed.balance)} NRO, and this takes ${formatNro(needed)} NRO`;
  throw new NeuroChainError("insufficient_balance", message);
}
