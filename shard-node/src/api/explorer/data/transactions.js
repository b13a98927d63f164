// Finding a transaction, whose id does not name its shard.

import { Refusal, Silence, Unlisted } from "./api.js";
import { NoSuchThing } from "./network.js";

/** @import { Network } from "./network.js" */
/** @import { Shard } from "./shard.js" */
/** @import { Transaction } from "./types.js" */

/**
 * @typedef {object} Found
 * @property {Shard} source
 * @property {Transaction | undefined} sent as its source tells it
 * @property {Map<Shard, Transaction>} credits the outputs that each other shard has credited
 */

/** Spares the other shards the search when the view is refreshed. @type {{id: string, source: Shard} | undefined} */
let lastFound;

/**
 * @param {Network} network
 * @param {string} id
 * @returns {Promise<Found>}
 */
export async function findTransaction(network, id) {
  /** @type {(shard: Shard) => Promise<Transaction>} */
  const ask = (shard) => shard.ask(`transactions/${id}`);
  const source = lastFound?.id === id ? lastFound.source : await findSource(network, ask);
  lastFound = { id, source };
  const [atSource] = await Promise.allSettled([ask(source)]);
  const sent = atSource.status === "fulfilled" ? atSource.value : undefined;

  const paid = sent?.outputs.filter(({ state }) => state === "committed" || state === "credited");
  const destinations = new Set(paid?.map(({ to }) => network.shardOf(to)) ?? network.shards);
  destinations.delete(source);
  /** @type {Map<Shard, Transaction>} */
  const credits = new Map();
  await Promise.allSettled([...destinations].map(async (shard) => credits.set(shard, await ask(shard))));
  if (atSource.status === "rejected" && credits.size === 0) {
    lastFound = undefined;
    throw explain(network, [atSource.reason]);
  }
  return { source, sent, credits };
}

/**
 * The first shard that knows it names the sender, so a shard that hangs holds nothing up.
 * @param {Network} network
 * @param {(shard: Shard) => Promise<Transaction>} ask
 */
async function findSource(network, ask) {
  try {
    return network.shardOf((await Promise.any(network.shards.map(ask))).sender);
  } catch (error) {
    throw error instanceof AggregateError ? explain(network, error.errors) : error;
  }
}

/**
 * It is "not found" only if every shard that can be asked has said so.
 * @param {Network} network
 * @param {Error[]} errors
 */
function explain(network, errors) {
  const failure = errors.find((error) => !(error instanceof Unlisted || (error instanceof Refusal && error.isAbsence)));
  if (failure instanceof Silence) return new Silence(`the search is not complete, because ${failure.message}`);
  if (failure) return failure;
  const asked = network.shards.filter((shard) => shard.now);
  const where = asked.length === network.shards.length ? "No shard has a" : `${names(asked)} no`;
  return new NoSuchThing(
    `${where} record of this transaction. That does not mean that it is unpaid: ` +
      "its sender should send the same bytes again, and never sign it anew.",
  );
}

/** @param {Shard[]} shards */
const names = (shards) =>
  `${shards.length === 1 ? "Shard" : "Shards"} ${shards.map(({ id }) => id).join(", ")} ${shards.length === 1 ? "has" : "have"}`;
