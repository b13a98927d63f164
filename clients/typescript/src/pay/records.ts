// What one account keeps in a journal.
//
//   references/HASH-N   The N-th transaction that was signed for a reference. Paying at most once rests on these alone.
//   ids/ID              Whose each transaction is, so that two equal payments never share one.
//   nonces/N            Which reference means to use a nonce, so that payments made at once get in nobody's way.
//   open/HASH           A reference whose end has not been reported.
//   elsewhere/HASH      A payment that the account has made without this journal.
//   read/N              The nonces below this are accounted for.

import { utf8ToBytes } from "@noble/hashes/utils.js";
import { base64 } from "@scure/base";
import { hashOf } from "../encoding/basics.js";
import { Transaction, transactionId } from "../encoding/transactions.js";
import { NeuroChainError, messageOf } from "../error.js";
import { Json } from "../json.js";
import type { Journal } from "./journal.js";

const FORMAT = 1;

export interface Attempt extends Transaction {
  id: string;
  /** It pays nothing, and is there to use up the nonce of those before it. */
  cancels: boolean;
  /** A height at which its nonce was proven to be unused. */
  after: number;
}

export class Records {
  readonly #folder: string;

  constructor(
    private readonly journal: Journal,
    genesisHash: string,
    account: string,
  ) {
    this.#folder = `${genesisHash.slice(0, 16)}-${account}/`;
  }

  /** Oldest first. */
  async attempts(reference: string): Promise<Attempt[]> {
    const attempts: Attempt[] = [];
    for (;;) {
      const key = `references/${nameOf(reference)}-${attempts.length}`;
      const text = await this.#get(key);
      if (text === undefined) return attempts;
      attempts.push(await guarded(`its entry ${this.#folder}${key} is damaged`, async () => readAttempt(text)));
    }
  }

  /** False if another call has added its attempt at this place first. The transaction must then never be sent. */
  async addAttempt(reference: string, place: number, attempt: Attempt): Promise<boolean> {
    const transaction = base64.encode(Transaction.encode(attempt));
    const { cancels, after } = attempt;
    const text = JSON.stringify({ format: FORMAT, reference, cancels, after, transaction });
    return this.#add(`references/${nameOf(reference)}-${place}`, text);
  }

  /** False if another reference has this very transaction. */
  claimId(id: string, reference: string): Promise<boolean> {
    return this.#claim(`ids/${id}`, reference);
  }

  async hasId(id: string): Promise<boolean> {
    return (await this.#get(`ids/${id}`)) !== undefined;
  }

  claimNonce(nonce: number, reference: string): Promise<boolean> {
    return this.#claim(`nonces/${nonce}`, reference);
  }

  holderOf(nonce: number): Promise<string | undefined> {
    return this.#get(`nonces/${nonce}`);
  }

  async releaseNonce(nonce: number, reference: string): Promise<void> {
    if ((await this.holderOf(nonce)) === reference) await this.#remove(`nonces/${nonce}`);
  }

  async open(reference: string): Promise<void> {
    await this.#claim(`open/${nameOf(reference)}`, reference);
  }

  async isOpen(reference: string): Promise<boolean> {
    return (await this.#get(`open/${nameOf(reference)}`)) !== undefined;
  }

  close(reference: string): Promise<void> {
    return this.#remove(`open/${nameOf(reference)}`);
  }

  async openReferences(): Promise<string[]> {
    const references: (string | undefined)[] = [];
    for (const name of await this.#list("open/")) references.push(await this.#get(`open/${name}`));
    return references.filter((reference) => reference !== undefined);
  }

  async noteElsewhere(likeness: string, id: string): Promise<void> {
    await this.#add(`elsewhere/${likeness}`, id);
  }

  paidElsewhere(likeness: string): Promise<string | undefined> {
    return this.#get(`elsewhere/${likeness}`);
  }

  async readUpTo(): Promise<number> {
    return Math.max(0, ...(await this.#list("read/")).map(Number).filter(Number.isSafeInteger));
  }

  async markRead(nonce: number): Promise<void> {
    await this.#add(`read/${nonce}`, "");
    for (const name of await this.#list("read/")) if (Number(name) < nonce) await this.#remove(`read/${name}`);
  }

  async #claim(key: string, reference: string): Promise<boolean> {
    const holder = await this.#get(key);
    if (holder !== undefined) return holder === reference;
    return (await this.#add(key, reference)) || (await this.#get(key)) === reference;
  }

  #get(key: string): Promise<string | undefined> {
    return guarded("it cannot be read", async () => (await this.journal.get(this.#folder + key)) ?? undefined);
  }

  #add(key: string, value: string): Promise<boolean> {
    return guarded("it cannot be written", () => this.journal.add(this.#folder + key, value));
  }

  #remove(key: string): Promise<void> {
    return guarded("it cannot be written", () => this.journal.remove(this.#folder + key));
  }

  async #list(folder: string): Promise<string[]> {
    const keys = await guarded("it cannot be read", () => this.journal.list(this.#folder + folder));
    return keys.map((key) => key.slice(key.lastIndexOf("/") + 1));
  }
}

function nameOf(reference: string): string {
  return hashOf(utf8ToBytes(reference));
}

function readAttempt(text: string): Attempt {
  const json = Json.ofFile(text, "it", FORMAT);
  const transaction = json.get("transaction").canonical(Transaction);
  const [cancels, after] = [json.get("cancels").value === true, json.get("after").optional()?.count() ?? 0];
  return { ...transaction, id: transactionId(transaction.intent), cancels, after };
}

async function guarded<T>(problem: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    throw new NeuroChainError("journal", `the journal fails, since ${problem}: ${messageOf(cause)}`, { cause });
  }
}
