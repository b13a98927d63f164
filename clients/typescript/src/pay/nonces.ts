// Choosing a nonce, and on the way reading back what the account has sent without this journal.
//
// References are not on the chain. So after a journal is lost, any of those payments may have had the reference that
// is asked for now.

import { type AccountView, viewAccount } from "../ask/accounts.js";
import type { Shard } from "../ask/shard.js";
import { findNonceUser } from "../ask/transactions.js";
import { hashOf } from "../encoding/basics.js";
import { Action, type Output, outputsOf } from "../encoding/transactions.js";
import { NeuroChainError } from "../error.js";
import { CERTIFICATE_WAIT_MS, POLL_MS, sleep } from "../time.js";
import type { ProvenStatus } from "../verify/status.js";
import type { Order } from "./order.js";
import type { Records } from "./records.js";

/** How many nonces are gone through before the journal notes how far that has come. */
const MARK_EVERY = 32;
/** `trustJournal` speaks of one payment. So the newest nonces are still read, for the sake of later payments. */
const MOST_READ_ON_TRUST = 1_000;

export class Nonces {
  constructor(
    private readonly shard: Shard,
    private readonly account: string,
    private readonly records: Records,
  ) {}

  /** Claims the first nonce from `least` on that is neither used nor held. */
  async claim(order: Order, action: Action, least: number, view: AccountView, signal: AbortSignal): Promise<number> {
    const { shard, account, records } = this;
    let marked = await records.readUpTo();
    let waits = shard.isStepped ? 0 : CERTIFICATE_WAIT_MS / POLL_MS;
    let hasRead = false;
    for (let nonce = Math.max(marked, order.trustJournal ? view.proven.nonce - MOST_READ_ON_TRUST : 0); ;) {
      signal.throwIfAborted();
      const read = Math.min(nonce, view.proven.nonce);
      if (read >= marked + (hasRead ? 1 : MARK_EVERY)) {
        await records.markRead(read);
        [marked, hasRead] = [read, false];
      }
      const isInBlock = nonce < view.proven.nonce;
      const isTaken = isInBlock || nonce < Math.max(least, view.nextNonce);
      const holder = await records.holderOf(nonce);
      if (!isTaken && (holder ?? order.reference) === order.reference) {
        if (!order.trustJournal) await this.#checkNotPaidElsewhere(action);
        if (await records.claimNonce(nonce, order.reference)) return nonce;
      } else if (isTaken) {
        // Holding a nonce is not using it. Until its holder has ended, another machine may have come first.
        const isSigned = holder !== undefined && (await records.attempts(holder)).at(-1)?.intent.nonce === nonce;
        if (!isSigned || (isInBlock && (await records.isOpen(holder)))) {
          hasRead = true;
          const mayLetGo = isInBlock && order.trustJournal === true;
          if (!(await this.#readBack(nonce, mayLetGo, signal)) && !isSigned) {
            if (waits-- <= 0 || isInBlock) throw unknownPast(nonce, isInBlock);
            await sleep(POLL_MS, signal);
            view = await viewAccount(shard, account, signal);
            continue;
          }
        }
      }
      nonce++;
    }
  }

  /** Remembers a transaction's payments, unless this journal has signed it. */
  async note({ id, outputs }: ProvenStatus): Promise<void> {
    if (await this.records.hasId(id)) return;
    const paid = outputs.filter(({ state }) => state !== "refunded");
    for (const output of paid) await this.records.noteElsewhere(likenessOf(output), id);
  }

  /** Whether the nonce is now accounted for. */
  async #readBack(nonce: number, mayLetGo: boolean, signal: AbortSignal): Promise<boolean> {
    const user = await findNonceUser(this.shard, this.account, nonce, signal).catch((failure) => {
      if (!mayLetGo || signal.aborted) throw failure;
    });
    if (user) await this.note(user);
    return user !== undefined || mayLetGo;
  }

  async #checkNotPaidElsewhere(action: Action): Promise<void> {
    for (const output of outputsOf(action)) {
      const id = await this.records.paidElsewhere(likenessOf(output));
      if (id === undefined) continue;
      const finding = `the account has made an equal payment to ${output.to} without this journal, in transaction ${id}`;
      throw new NeuroChainError("paid_elsewhere", `${finding}. If this one is another, pass trustJournal`);
    }
  }
}

function likenessOf({ to, amount, memo }: Output): string {
  return hashOf(Action.encode({ TAG: "pay", data: [{ to, amount, memo }] }));
}

function unknownPast(nonce: number, isInBlock: boolean): NeuroChainError {
  const advice = isInBlock
    ? "no node proves what it paid. If it was not this payment, pass trustJournal"
    : "it waits for a block. Try again once it is in one";
  return new NeuroChainError("unknown_past", `nonce ${nonce} has a transaction that this journal lacks, and ${advice}`);
}
