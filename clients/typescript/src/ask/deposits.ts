// The deposit feed. The nodes say where to look, and each deposit is then proven.

import type { Header } from "../encoding/headers.js";
import { NeuroChainError, badInput, falseProof, hasCode } from "../error.js";
import { type PlacedEvent, verifyEvents } from "../verify/events.js";
import { type Endpoint, linesOf } from "./endpoints.js";
import { type Shard, Witness } from "./shard.js";

/** Each may take a certificate to prove. */
const EVENTS_PER_PAGE = 250;
/** Each event has this many places in the feed's numbering: a payment within a shard takes from one and gives to one. */
const PLACES_PER_EVENT = 2;
/** Honest nodes refuse a cursor with a higher one, so the node that gave it would be left to answer alone. */
const LAST_PLACE = 2 ** 32 - 1;

/** Coins that the recipient can spend. Every field is proven. */
export interface Deposit {
  /** Unique within the shard, and the same on every node. It works as a cursor. */
  id: string;
  shard: number;
  height: number;
  timeMs: number;
  transactionId: string;
  output: number;
  from: string;
  to: string;
  amount: bigint;
  memo: string;
}

export interface DepositPage {
  deposits: Deposit[];
  /** Where to go on. Store it together with what you book from the page. */
  cursor: string;
  /** Whether to ask again at once. */
  more: boolean;
}

type ProvenDeposit = Deposit & { header: Header };

interface Listing {
  endpoint: Endpoint;
  ids: string[];
  cursor: string;
  more: boolean;
}

export async function readDeposits(
  shard: Shard,
  addresses: string[],
  after: string,
  signal?: AbortSignal,
): Promise<DepositPage> {
  const { endpoints } = shard;
  // No proof shows that nothing is left out. Among this many nodes is an honest one, unless half of them lie.
  const needed = Math.ceil(endpoints.all.length / 2);
  const failures = new Map<Endpoint, unknown>();
  const question = (node: Endpoint, signal: AbortSignal) =>
    askListing(node, addresses, after, signal).catch((failure) => {
      if (!signal.aborted) failures.set(node, failure);
      throw failure;
    });
  let answers = 0;
  const listings = await endpoints.askAll(question, signal, () => ++answers >= needed);

  const [sets, watched, proven] = [shard.sets(), new Set(addresses), new Map<string, ProvenDeposit>()];
  const hasNews = ({ cursor }: Listing) => compare(cursor, after) > 0;
  const isSound = ({ endpoint }: Listing) => !failures.has(endpoint);
  const trying = (listing: Listing, work: (witness: Witness, listing: Listing) => Promise<void>) =>
    work(new Witness(listing.endpoint, sets, signal), listing).catch((failure) => {
      signal?.throwIfAborted();
      failures.set(listing.endpoint, failure);
    });
  const prepare = async (witness: Witness, listing: Listing) => {
    // Also a node that lists nothing may show that the signers of another's proof have retired.
    if (listings.some(({ ids }) => ids.length > 0)) await witness.catchUp();
    // A node that is stuck must not hold the feed up.
    if (!hasNews(listing) && listings.some(hasNews) && !(await listing.endpoint.isHealthy(signal))) {
      throw new Error("it is behind, and its status is not ok");
    }
  };
  const proveNew = async (witness: Witness, { ids }: Listing) => {
    const unproven = ids.filter((id) => !proven.has(id));
    for (const deposit of await prove(witness, unproven)) {
      if (!watched.has(deposit.to)) throw falseProof("it lists a deposit to another account");
      proven.set(deposit.id, deposit);
    }
  };
  await Promise.all(listings.map((listing) => trying(listing, prepare)));
  const prepared = listings.filter(isSound);
  for (const listing of prepared) await trying(listing, proveNew);
  if (!prepared.some(isSound)) throw endpoints.failure(failures);

  // A node that has failed to prove a deposit, without lying, has come as far as the one before it.
  const reachOf = ({ ids, cursor }: Listing) => {
    const unproven = ids.findIndex((id) => !proven.has(id));
    return unproven < 0 ? cursor : (ids[unproven - 1] ?? after);
  };
  const standing = prepared.filter(
    ({ endpoint }) => !hasCode(failures.get(endpoint), "false_proof", "unknown_restart"),
  );
  const end = standing.map(reachOf).sort((a, b) => compare(b, a))[Math.max(standing.length >> 1, needed - 1)];
  if (end === undefined) {
    const lack = `a feed takes good answers from ${needed} endpoints of shard ${shard.id}, and has ${standing.length}`;
    throw new NeuroChainError("no_answer", `${lack}:${linesOf(failures)}`);
  }
  const deposits = [...proven.values()].filter(({ id }) => compare(id, end) <= 0);
  // A later node may have shown that the signers of an earlier one's proof have retired.
  for (const deposit of deposits) sets.checkOffice(deposit.header);
  return {
    deposits: deposits.sort((a, b) => compare(a.id, b.id)).map(({ header: _header, ...deposit }) => deposit),
    cursor: end,
    more: compare(end, after) > 0 && standing.some(({ more }) => more),
  };
}

export function checkCursor(cursor: string): string {
  const parts = /^(?:\d{1,15}(?:-(\d{1,10}))?)?$/.exec(cursor);
  if (parts && Number(parts[1] ?? 0) <= LAST_PLACE) return cursor;
  throw badInput("a cursor is a deposit's id, such as 41-6, or a height");
}

/** A height alone is the end of that block, and the empty cursor comes before the genesis. */
function placeOf(cursor: string): [height: number, index: number] {
  const [height = "", index] = cursor.split("-");
  return [height ? Number(height) : -1, index ? Number(index) : Number.MAX_SAFE_INTEGER];
}

function compare(a: string, b: string): number {
  const [first, second] = [placeOf(a), placeOf(b)];
  return first[0] - second[0] || first[1] - second[1];
}

async function askListing(
  endpoint: Endpoint,
  addresses: string[],
  after: string,
  signal: AbortSignal,
): Promise<Listing> {
  const page = await endpoint.ask("events", signal, { after, addresses, limit: EVENTS_PER_PAGE });
  const events = page.get("events").list(EVENTS_PER_PAGE);
  const deposits = events.filter((event) => event.get("kind").value === "deposit");
  const ids = deposits.map((event) => event.get("id").read(checkCursor));
  const cursor = page.get("cursor").read(checkCursor);
  if (compare(cursor, after) < 0 || ids.some((id) => compare(id, after) <= 0)) throw falseProof("its feed goes back");
  return { endpoint, ids, cursor, more: page.get("more").value === true };
}

async function prove(witness: Witness, ids: string[]): Promise<ProvenDeposit[]> {
  const deposits: ProvenDeposit[] = [];
  for (const height of new Set(ids.map((id) => placeOf(id)[0]))) {
    const inBlock = ids.filter((id) => placeOf(id)[0] === height);
    const indexes = inBlock.map((id) => Math.floor(placeOf(id)[1] / PLACES_PER_EVENT));
    const proof = await witness.eventProof(
      await witness.ask(`proofs/events?height=${height}&indexes=${indexes.join()}`),
    );
    const found = verifyEvents([proof], witness.sets).map(depositIn);
    for (const id of inBlock) {
      const deposit = found.find((deposit) => deposit?.id === id);
      if (!deposit) throw falseProof(`event ${id} is no deposit`);
      deposits.push(deposit);
    }
  }
  return deposits;
}

function depositIn({ header, index, event }: PlacedEvent): ProvenDeposit | undefined {
  if (event.TAG !== "paid" && event.TAG !== "credited") return undefined;
  const { transaction, ...transfer } = event.data.transfer;
  const { shard, height, timeMs } = header;
  const id = `${height}-${index * PLACES_PER_EVENT + Number(event.TAG === "paid")}`;
  return { id, shard, height, timeMs, transactionId: transaction, ...transfer, header };
}
