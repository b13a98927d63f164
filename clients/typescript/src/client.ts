import { defaultJournal } from "#default-journal";
import { addressOfKey, parseAddress } from "./address.js";
import { type AccountState, type Balance, provenBalance, viewAccount } from "./ask/accounts.js";
import { type Deposit, type DepositPage, checkCursor, readDeposits } from "./ask/deposits.js";
import { best, isPassing } from "./ask/endpoints.js";
import { type Finding, checkId, findTransaction, offer } from "./ask/transactions.js";
import { transactionId } from "./encoding/transactions.js";
import { NeuroChainError, badInput } from "./error.js";
import { type Following, hasArrived, poll } from "./following.js";
import type { Signer } from "./key.js";
import { Network, type NetworkOptions } from "./network.js";
import { type Journal, MemoryJournal } from "./pay/journal.js";
import { type Recipients, type Terms, paymentOf } from "./pay/order.js";
import { Payer } from "./pay/payer.js";
import { SignedFile } from "./pay/signed-file.js";
import { type NewKeys, keyChangeOf, quorumOf } from "./pay/signing.js";
import { checkTerms } from "./pay/terms.js";
import { sleep } from "./time.js";
import type { Genesis } from "./verify/genesis.js";
import { receiptFile } from "./verify/receipt.js";
import { type ProvenStatus, type Status, progressOf } from "./verify/status.js";
import { Wallet } from "./wallet.js";

const FEED_POLL_MS = 500;
const MAX_WATCHED = 10_000;

export interface Abortable {
  signal?: AbortSignal;
}

export interface Lookup extends Abortable {
  /** The sender's shard. Without it, every shard is asked. */
  shard?: number;
}

export interface Watch extends Abortable {
  /** Up to 10,000, all of one shard. */
  addresses: string[];
  /** A page's cursor or a deposit's id, from the same shard. Without it, the feed starts at the genesis. */
  after?: string;
}

/** Routes by address, asks all of a shard's endpoints, and checks what they say against the genesis. */
export class Client {
  readonly genesis: Genesis;
  readonly #network: Network;
  readonly #journal: Journal;

  private constructor(network: Network, journal: Journal) {
    this.genesis = network.genesis;
    this.#network = network;
    this.#journal = journal;
  }

  /** Asks a node only for a genesis or a restart that is given by its hash. */
  static async connect(options: NetworkOptions): Promise<Client> {
    const journal = options.journal ?? (options.stepped ? new MemoryJournal() : defaultJournal());
    return new Client(await Network.open(options), journal);
  }

  shardOf(address: string): number {
    return this.#network.homeOf(address).id;
  }

  /** `account` is by default the first key's own address. A shared account takes as many keys as must sign. */
  wallet(keys: Signer | Signer[], { account, journal }: { account?: string; journal?: Journal } = {}): Wallet {
    const signers = [keys].flat();
    if (!signers[0]) throw badInput("a wallet needs a key");
    const address = parseAddress(account ?? addressOfKey(signers[0].publicKey));
    return new Wallet(new Payer(this.#network, address, signers, journal ?? this.#journal));
  }

  /** The newest proven account that any endpoint has. If it has just changed, this waits a block for the proof. */
  async balance(address: string, { signal }: Abortable = {}): Promise<Balance> {
    return provenBalance(this.#network.homeOf(address), parseAddress(address), signal);
  }

  /** The account after the newest block, at once, and on a node's word. */
  async account(address: string, { signal }: Abortable = {}): Promise<AccountState> {
    return (await viewAccount(this.#network.homeOf(address), parseAddress(address), signal)).claimed;
  }

  /** How far a transaction has come. */
  async status(id: string, lookup: Lookup = {}): Promise<Status> {
    return (await this.#find(id, lookup)).status;
  }

  /** Waits for the proven end of anyone's transaction. Read `state`, which may be `refunded`. */
  async follow(id: string, options: Following & Lookup = {}): Promise<ProvenStatus> {
    let { shard } = options;
    const step = async (signal: AbortSignal) => {
      const { status, sets } = await this.#find(id, { shard, signal });
      if (status.verified) shard = sets.shard;
      return status;
    };
    const isDone = (status: Status): status is ProvenStatus => hasArrived(status, options);
    return poll(step, isDone, options, () => "That does not mean that it is unpaid.");
  }

  /** The text of a file that proves how far a transaction has come, to anyone who has the genesis. */
  async receipt(id: string, lookup: Lookup = {}): Promise<string> {
    const { status, proofs, sets } = await this.#find(id, lookup);
    if (!status.verified) throw new NeuroChainError("no_proof", `no node proves that ${status.id} is in a block`);
    return receiptFile(status.id, proofs, sets);
  }

  /** One page of proven deposits, oldest first. */
  async deposits({ addresses, after = "", signal }: Watch): Promise<DepositPage> {
    if (addresses.length > MAX_WATCHED) throw badInput(`a feed takes at most ${MAX_WATCHED} addresses`);
    const [shard, ...others] = new Set(addresses.map((address) => this.#network.homeOf(address)));
    if (!shard || others.length > 0) throw badInput("a feed takes addresses of one shard: run one feed for each");
    return readDeposits(shard, addresses.map(parseAddress), checkCursor(after), signal);
  }

  /** Each deposit once and in order, without end. After a first page, it waits while no node answers. */
  async *watchDeposits({ addresses, after, signal }: Watch): AsyncGenerator<Deposit, never> {
    for (let [cursor, hasBegun] = [after, false]; ; hasBegun = true) {
      const page = await this.deposits({ addresses, after: cursor, signal }).catch((failure) => {
        if (!hasBegun || !isPassing(failure)) throw failure;
      });
      yield* page?.deposits ?? [];
      cursor = page?.cursor ?? cursor;
      if (!page?.more) await sleep(FEED_POLL_MS, signal);
    }
  }

  /** A transaction for keys on several machines to sign, under the account's next nonce. It never expires. */
  async draft(
    plan: { from: string; nonce?: number } & (Recipients | NewKeys) & Terms & Abortable,
  ): Promise<SignedFile> {
    const [sender, shard] = [parseAddress(plan.from), this.#network.homeOf(plan.from)];
    const { domain } = shard.endpoints;
    const action = "threshold" in plan ? await keyChangeOf(plan, domain, sender) : paymentOf(plan);
    const { claimed, nextNonce } = await viewAccount(shard, sender, plan.signal);
    const fee = await checkTerms(this.#network, { sender, action, signatures: claimed.threshold }, plan, plan.signal);
    return new SignedFile({ domain, sender, nonce: plan.nonce ?? nextNonce, fee, action });
  }

  /** Hands a signed file to the nodes, and gives its id. Submitting it again is harmless. */
  async submit(file: SignedFile, { signal }: Abortable = {}): Promise<string> {
    const { intent } = file;
    const shard = this.#network.homeOf(intent.sender);
    const signatures = quorumOf(file.signatures, await this.account(intent.sender, { signal })) ?? file.signatures;
    const refusal = await offer(shard, { intent, signatures }, signal);
    if (refusal) throw refusal;
    return transactionId(intent);
  }

  async #find(text: string, { shard, signal }: Lookup): Promise<Finding> {
    const id = checkId(text);
    const shards = shard === undefined ? this.#network.shards : [this.#network.shard(shard)];
    const results = await Promise.allSettled(shards.map((shard) => findTransaction(shard, id, signal)));
    const [first, ...rest] = results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
    const found = first && best([first, ...rest], ({ status }) => progressOf(status));
    // Only the sender's shard has a record, so the others deny nothing.
    const failure = results.find((result) => result.status === "rejected");
    if (!found || (failure && found.status.state === "unknown")) throw failure?.reason;
    return found;
  }
}
