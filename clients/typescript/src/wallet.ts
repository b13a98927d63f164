import type { Action } from "./encoding/transactions.js";
import { NeuroChainError, badInput, hasCode } from "./error.js";
import { type Following, hasArrived, poll } from "./following.js";
import { Errand, cancelled } from "./pay/errand.js";
import { type Order, type Recipient, type Recipients, checkReference, paymentOf } from "./pay/order.js";
import type { Payer } from "./pay/payer.js";
import { type NewKeys, keyChangeOf } from "./pay/signing.js";
import { type Patience, within } from "./time.js";
import type { ProvenStatus, Status } from "./verify/status.js";

export type Payment = Recipients & Order;

/** A transaction that is in the journal. */
export interface Transfer {
  reference: string;
  /** It changes if the transaction has to be signed again. */
  id: string;
  outputs: Recipient[];
  /** Sends it again whenever it seems lost, and gives its proven end. Read `state`, which may be `refunded`. */
  wait(options?: Following): Promise<ProvenStatus>;
}

/** Some or all of the amount has come back, without the fee. Pay only those outputs again, under a new reference. */
export class Refunded extends NeuroChainError {
  constructor(readonly status: ProvenStatus) {
    const refunds = status.outputs.filter(({ state }) => state === "refunded");
    const reasons = [...new Set(refunds.map(({ reason }) => reason))].join(", ");
    super(
      "refunded",
      `${refunds.length} of the ${status.outputs.length} outputs of ${status.id} came back: ${reasons}`,
    );
  }
}

/** Pays from one account, at most once for each reference. `Client.wallet` makes one. */
export class Wallet {
  readonly address: string;
  readonly #payer: Payer;

  constructor(payer: Payer) {
    this.address = payer.account;
    this.#payer = payer;
  }

  /** Returns once the payment is proven to be credited. After any other error than {@link Refunded}, it may still be. */
  async pay(payment: Payment & Following): Promise<ProvenStatus> {
    const status = await this.#finish(payment, paymentOf(payment), payment);
    if (status.outputs.some(({ state }) => state === "refunded")) throw new Refunded(status);
    return status;
  }

  /** Returns once a node has taken the payment, which proves nothing yet. */
  async send(payment: Payment & Patience): Promise<Transfer> {
    const action = paymentOf(payment);
    const { id } = await this.#run(payment, action, payment, (_status): _status is Status => true);
    return this.#transfer(payment, action, id);
  }

  /** Gives the account other keys, and keeps its address. From then on, only a wallet with those can pay from it. */
  async setKeys(change: NewKeys & Order & Patience): Promise<ProvenStatus> {
    const action = await keyChangeOf(change, this.#payer.shard.endpoints.domain, this.address);
    return this.#finish(change, action, change);
  }

  /** What was signed and has not been reported as ended or refused, as after a crash or a reload. Asks no node. */
  async pending(): Promise<Transfer[]> {
    const { records } = this.#payer;
    const found: { nonce: number; transfer: Transfer }[] = [];
    for (const reference of await records.openReferences()) {
      const attempts = await records.attempts(reference);
      const [first, last] = [attempts[0], attempts.at(-1)];
      if (!first || !last) continue;
      found.push({ nonce: last.intent.nonce, transfer: this.#transfer({ reference }, first.intent.action, last.id) });
    }
    return found.sort((a, b) => a.nonce - b.nonce).map(({ transfer }) => transfer);
  }

  /**
   * Races a payment for its nonce, with 1 uNRO to the account itself. True on proof that it can never pay, and false if
   * it reached a block first.
   */
  async cancel(reference: string, patience: Patience = {}): Promise<boolean> {
    const { records } = this.#payer;
    const outbid = async (signal: AbortSignal) => {
      for (;;) {
        const attempts = await records.attempts(checkReference(reference));
        const [first, last] = [attempts[0], attempts.at(-1)];
        if (!first || !last) throw badInput(`the journal has no reference ${JSON.stringify(reference)}`);
        if (last.cancels || (await this.#payer.statusOf(last, signal)).verified) return first.intent.action;
        await this.#payer.outbid(reference, attempts, last, signal);
      }
    };
    const action = await within(patience, () => "nothing is cancelled, since no node has answered", outbid);
    try {
      await this.#run({ reference }, action, patience, (status) => status.verified);
      return false;
    } catch (failure) {
      if (hasCode(failure, "cancelled")) return true;
      throw failure;
    }
  }

  #transfer(order: Order, action: Action, id: string): Transfer {
    const outputs = action.TAG === "pay" ? structuredClone(action.data) : [];
    return { reference: order.reference, id, outputs, wait: (options = {}) => this.#finish(order, action, options) };
  }

  async #finish(order: Order, action: Action, options: Following): Promise<ProvenStatus> {
    const isDone = (status: Status): status is ProvenStatus => hasArrived(status, options);
    const status = await this.#run(order, action, options, isDone);
    await this.#payer.records.close(order.reference);
    return status;
  }

  async #run<Result extends Status>(
    order: Order,
    action: Action,
    options: Following,
    suffices: (status: Status) => status is Result,
  ): Promise<Result> {
    const reference = checkReference(order.reference);
    const errand = new Errand(this.#payer, { ...order }, action);
    const step = async (signal: AbortSignal) => {
      const status = await errand.step(signal);
      if (errand.included?.cancels) throw cancelled(reference);
      return status;
    };
    const obstacle = () => (errand.obstacle ? `\nThe nodes say: ${errand.obstacle.message}` : "");
    const advice = () => `It may still be paid: ask again with the same reference.${obstacle()}`;
    try {
      return await poll(step, suffices, options, advice);
    } catch (failure) {
      if (hasCode(failure, "cancelled")) await this.#payer.records.close(reference);
      throw failure;
    }
  }
}
