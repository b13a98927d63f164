// The genesis and the restarts: all that is trusted without proof.

import { hex } from "@scure/base";
import * as P from "micro-packed";
import { parseAddress, shardOf } from "../address.js";
import {
  Address,
  Amount,
  type Domain,
  Hash,
  MAX_SHARDS,
  PublicKey,
  Text,
  hashOf,
  list,
  sortedBy,
  tagged,
} from "../encoding/basics.js";
import { Header, type ValidatorSet, headerHash } from "../encoding/headers.js";
import { Parameters, mapParameters } from "../encoding/state.js";
import { badInput } from "../error.js";
import { Json } from "../json.js";

const HEADER_BYTES = 309;
const BYTES_BEFORE_PARENT = 57;
/** Starts the address of the empty account by which a genesis's hash covers its `protocol`. */
const SEAL = hex.encode(tagged("neuro-rules|"));

const Spec = P.struct({
  name: Text,
  shards: P.U32LE,
  parameters: Parameters,
  rewardPool: Amount,
  validators: list(P.struct({ address: Address, stake: Amount, key: PublicKey })),
  accounts: list(P.struct({ address: Address, balance: Amount })),
});
type Spec = P.UnwrapCoder<typeof Spec>;

export class Genesis {
  readonly name: string;
  readonly shards: number;
  readonly parameters: Parameters;
  /** Whether the network began at protocol version 1, where no vote takes a fee below the genesis's. */
  readonly startsAtVersion1: boolean;

  private constructor(
    private readonly spec: Spec,
    /** Names the network. */
    readonly hash: string,
    /** The headers of the adopted restarts. */
    readonly restarts: readonly Header[],
  ) {
    this.name = spec.name;
    this.shards = spec.shards;
    this.parameters = spec.parameters;
    this.startsAtVersion1 = !spec.accounts.some(({ address }) => bytesOf(address).startsWith(SEAL));
  }

  /** Reads `genesis.json`, and the files of the restarts that you trust. */
  static fromFile(file: string | object, restartFiles: (string | object)[] = []): Genesis {
    const json = Json.ofFile(file, "the genesis file", 1).get("genesis");
    const spec = readSpec(json);
    if (spec.shards < 1 || spec.shards > MAX_SHARDS) throw json.refuse(`does not have 1 to ${MAX_SHARDS} shards`);
    const hash = hashOf(tagged("neuro-genesis|", Spec.encode(spec)));
    return new Genesis(spec, hash, []).adopting(restartFiles.map((restart) => readRestart(restart, hash)));
  }

  /** Also trusts the restarts with these headers. */
  adopting(headers: Header[]): Genesis {
    const restarts = [...this.restarts, ...headers];
    for (const restart of restarts) {
      if (restarts.some((other) => other.shard === restart.shard && supersedes(restart, other))) {
        throw badInput(`two restarts of shard ${restart.shard} belong to different histories`);
      }
    }
    return new Genesis(this.spec, this.hash, restarts);
  }

  domain(shard: number): Domain {
    return { genesisHash: this.hash, shard };
  }

  firstSet(shard: number): ValidatorSet {
    const founders = this.spec.validators.filter(({ address }) => shardOf(address, this.shards) === shard);
    const members = founders.map(({ address, key, stake }) => ({ address, key, power: stake }));
    return { number: 0, roundRobin: false, members: sortedBy(members, ({ address }) => address) };
  }

  firstBalance(address: string): bigint {
    return this.spec.accounts.find((account) => account.address === address)?.balance ?? 0n;
  }
}

/** Whether adopting a restart makes this block final. */
export function vouchesFor(restart: Header, header: Header): boolean {
  return [restart.parent, headerHash(restart)].includes(headerHash(header));
}

/** Whether a restart rules out this header: one that the sets before it signed in its place. */
export function supersedes(restart: Header, header: Header): boolean {
  return header.height >= restart.height - 1 && header.set.number <= restart.set.number && !vouchesFor(restart, header);
}

function bytesOf(address: string): string {
  return hex.encode(Address.encode(address));
}

function readSpec(json: Json): Spec {
  const inOrder = <T extends { address: string }>(items: T[]) => sortedBy(items, ({ address }) => bytesOf(address));
  const address = (item: Json) => item.get("address").read(parseAddress);
  const amount = (field: Json) => field.read(() => Amount.decode(Amount.encode(field.amount())));
  const validator = (item: Json) => ({
    address: address(item),
    stake: amount(item.get("stake")),
    key: item.get("consensus_key").read((key) => PublicKey.decode(hex.decode(key))),
  });
  const account = (item: Json) => ({ address: address(item), balance: amount(item.get("balance")) });
  const parameter = (field: Json) => (typeof field.value === "string" ? amount(field) : BigInt(field.count()));
  return {
    name: json.get("name").text(),
    shards: json.get("shards").count(),
    parameters: mapParameters((name) => parameter(json.get("parameters").get(name))),
    rewardPool: amount(json.get("reward_pool")),
    validators: inOrder(json.get("validators").list().map(validator)),
    accounts: inOrder(json.get("accounts").list().map(account)),
  };
}

/**
 * A light client needs only the header, which follows a whole block in the file's bytes. It is found by its parent's
 * hash, and its own hash is the one that people compare.
 */
function readRestart(file: string | object, genesisHash: string): Header {
  const json = Json.ofFile(file, "the restart file", 1);
  const summary = json.get("restart");
  if (summary.get("genesis_hash").text() !== genesisHash) throw json.refuse("is of another network");
  const bytes = json.get("bytes").hex();
  const parent = summary.get("parent").read((text) => Hash.decode(Hash.encode(text)));
  const places = [...hex.encode(bytes).matchAll(new RegExp(parent, "g"))];
  const starts = places.map(({ index }) => index / 2 - BYTES_BEFORE_PARENT);
  const candidates = starts.map((start) => bytes.subarray(start, start + HEADER_BYTES));
  const found = candidates.find((it) => hashOf(tagged("neuro-header|", it)) === summary.get("hash").text());
  const header = found && Header.decode(found);
  if (!header || header.shard !== summary.get("shard").count() || header.height !== summary.get("height").count()) {
    throw json.refuse("is damaged or altered: its readable fields are not what its bytes say");
  }
  return header;
}
