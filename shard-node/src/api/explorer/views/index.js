// Which view a URL's fragment asks for.

import { NoSuchThing } from "../data/network.js";
import { count } from "../parts/format.js";
import { parse, whole } from "../routes.js";
import { accountView } from "./account.js";
import { blockView } from "./block.js";
import { blocksView } from "./blocks.js";
import { networkView } from "./network.js";
import { shardView } from "./shard.js";
import { transactionView } from "./transaction.js";

/** @import { Network } from "../data/network.js" */
/** @import { Shard } from "../data/shard.js" */
/** @import { View } from "../data/types.js" */

/**
 * @typedef {object} Destination
 * @property {string} subject what it asks for, to name beside an error
 * @property {Shard[]} shards those that can have it
 * @property {() => Promise<View>} load
 */

/**
 * @param {Network} network
 * @param {string} hash
 * @returns {Destination}
 */
export function destination(network, hash) {
  const { path, query } = parse(hash);
  const { shards, home } = network;
  if (path === "") {
    return { subject: "", shards, load: () => (shards.length > 1 ? networkView(network) : shardView(network, home)) };
  }
  const [, id] = /^transaction\/([0-9a-f]{64})$/.exec(path) ?? [];
  if (id) return { subject: id, shards, load: () => transactionView(network, id, whole(query, "outputs")) };
  const [, address] = /^account\/(nro1[0-9a-z.]*)$/.exec(path) ?? [];
  if (address) {
    const load = () => accountView(network, address, query.get("before"));
    return { subject: address, shards: [network.shardOf(address)], load };
  }
  const [, number, list, height] = /^shard\/(\d+)(?:\/(blocks)|\/block\/(\d{1,15}))?$/.exec(path) ?? [];
  const shard = shards[Number(number)];
  if (!shard)
    return nowhere(query.get("q") ?? path, number ? `This network's last shard is ${shards.length - 1}.` : HINT);
  if (height) {
    const subject = `Block ${count(Number(height))} of shard ${shard.id}`;
    return { subject, shards: [shard], load: () => blockView(shard, Number(height), query) };
  }
  const load = () => (list ? blocksView(shard, whole(query, "before")) : shardView(network, shard));
  return { subject: `Shard ${shard.id}`, shards: [shard], load };
}

const HINT = "Search for an address (nro1…), a transaction id of 64 hex digits, a block height, or “shard 1 block 20”.";

/** @type {(subject: string, reason: string) => Destination} */
const nowhere = (subject, reason) => ({ subject, shards: [], load: () => Promise.reject(new NoSuchThing(reason)) });
