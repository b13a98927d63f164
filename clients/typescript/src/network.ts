// What a client is told of a network, and how it gets from there to a genesis that it trusts.

import { parseAddress, shardOf } from "./address.js";
import { Endpoints } from "./ask/endpoints.js";
import { Shard } from "./ask/shard.js";
import { Header, headerHash } from "./encoding/headers.js";
import { NeuroChainError, badInput, falseProof, messageOf } from "./error.js";
import type { Journal } from "./pay/journal.js";
import { Genesis } from "./verify/genesis.js";

export interface NetworkOptions {
  /** The genesis's hash, by which it is fetched from a node, or the contents of `genesis.json`. */
  genesis: string | object;
  /** For each shard in order, the URLs of its nodes' HTTP APIs. List nodes of several operators. */
  shards: string[][];
  /** The restarts that you trust, each by its hash or as the contents of its file. */
  restarts?: (string | object)[];
  /** For a stepped devnet: nothing waits for a block that no test has asked for. */
  stepped?: boolean;
  /** Where wallets keep what they have signed. By default files in Node, and IndexedDB in a browser. */
  journal?: Journal;
}

export class Network {
  readonly shards: Shard[];

  private constructor(
    readonly genesis: Genesis,
    { shards, stepped = false }: NetworkOptions,
  ) {
    if (shards.length !== genesis.shards) {
      throw badInput(`the genesis has ${genesis.shards} shards, and \`shards\` lists ${shards.length}`);
    }
    this.shards = shards.map((urls, id) => new Shard(genesis, id, urls, stepped));
  }

  static async open(options: NetworkOptions): Promise<Network> {
    const { shards, restarts = [] } = options;
    const empty = shards.findIndex((urls) => !Array.isArray(urls) || urls.length === 0);
    if (empty >= 0 || shards.length === 0) throw badInput(`shard ${Math.max(empty, 0)} needs a list of HTTP endpoints`);
    const [hash, files] = [asHash(options.genesis), restarts.filter((restart) => !asHash(restart))];
    const genesis = hash ? await fetchGenesis(hash, shards, files) : Genesis.fromFile(options.genesis, files);
    const hashes = restarts.flatMap((restart) => asHash(restart) ?? []);
    const headers = await Promise.all(hashes.map((hash) => fetchRestart(hash, endpointsOf(genesis.hash, shards))));
    return new Network(genesis.adopting(headers), options);
  }

  shard(id: number): Shard {
    const shard = this.shards[id];
    if (!shard) throw badInput(`there is no shard ${id}: the network has shards 0 to ${this.shards.length - 1}`);
    return shard;
  }

  homeOf(address: string): Shard {
    return this.shard(shardOf(parseAddress(address), this.genesis.shards));
  }
}

function asHash(given: string | object): string | undefined {
  if (typeof given !== "string" || given.includes("{")) return undefined;
  if (/^\s*[0-9a-f]{64}\s*$/i.test(given)) return given.trim().toLowerCase();
  throw badInput("a genesis or a restart is given by its hash of 64 hex digits, or by the contents of its file");
}

function endpointsOf(genesisHash: string, shards: string[][]): Endpoints[] {
  return shards.map((urls, shard) => new Endpoints({ genesisHash, shard }, urls));
}

/** From one node after another, since it can be large. */
async function fetchGenesis(hash: string, shards: string[][], restarts: (string | object)[]): Promise<Genesis> {
  let firstFailure: unknown;
  for (const endpoints of endpointsOf(hash, shards)) {
    const failures = new Map();
    const responsive = await endpoints
      .askAll(async (endpoint, signal) => (await endpoint.isHealthy(signal), endpoint))
      .catch((failure) => void (firstFailure ??= failure));
    for (const endpoint of responsive ?? []) {
      let file: object;
      try {
        file = Object((await endpoint.ask("genesis", undefined)).value);
        if (Genesis.fromFile(file).hash !== hash) throw falseProof("its genesis has another hash");
      } catch (failure) {
        firstFailure = endpoints.failure(failures.set(endpoint, failure));
        continue;
      }
      return Genesis.fromFile(file, restarts);
    }
  }
  throw firstFailure;
}

async function fetchRestart(hash: string, shards: Endpoints[]): Promise<Header> {
  const search = async (endpoints: Endpoints) => {
    const [header] = await endpoints.askAll(async (endpoint, signal) => {
      const headers = (await endpoint.ask("restarts", signal)).get("headers").list();
      const found = headers.map((header) => header.canonical(Header)).find((header) => headerHash(header) === hash);
      if (!found) throw new Error("it has not adopted that restart");
      return found;
    });
    return header;
  };
  return Promise.any(shards.map(search)).catch(({ errors }: AggregateError) => {
    const causes = errors.map(messageOf).join("\n");
    throw new NeuroChainError("unknown_restart", `no node has the restart ${hash}, so give its file.\n${causes}`);
  });
}
