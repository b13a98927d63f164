// All shards, as the node that serves the page lists them.

import { request } from "./api.js";
import { Shard } from "./shard.js";

/** @import { Directory } from "./types.js" */

/** The node that serves the page. Its URL keeps a proxy's prefix. */
export const HERE = new URL("../..", import.meta.url).href;

const FNV_OFFSET = 0xcbf29ce484222325n;
const FNV_PRIME = 0x100000001b3n;

export class Network {
  /** @param {Directory} directory */
  constructor({ network, genesis_hash, shard, shards }) {
    this.name = network;
    this.genesis = genesis_hash;
    this.shards = shards.map((urls, id) => new Shard(id, genesis_hash, urls, id === shard ? HERE : undefined));
    this.home = this.shard(shard);
  }

  static async load() {
    return new Network(await request(HERE, "explorer/shards.json"));
  }

  /** @param {number} id */
  shard(id) {
    const shard = this.shards[id];
    if (!shard) throw new RangeError(`there is no shard ${id}`);
    return shard;
  }

  /**
   * FNV-1a-64 of the text, modulo the number of shards.
   * @param {string} address
   */
  shardOf(address) {
    const bytes = new TextEncoder().encode(address);
    const hash = bytes.reduce((hash, byte) => BigInt.asUintN(64, (hash ^ BigInt(byte)) * FNV_PRIME), FNV_OFFSET);
    return this.shard(Number(hash % BigInt(this.shards.length)));
  }
}

/** What was searched for is not there. The message is whole sentences. */
export class NoSuchThing extends Error {}
