// An address is its text. The bytes are needed only for hashing and signing.

import { sha3_256 } from "@noble/hashes/sha3.js";
import { bech32m } from "@scure/base";
import { badInput } from "./error.js";

const PREFIX = "nro";
const NODE = ".node";
const PLAIN_LENGTH = 62;
const FNV_OFFSET = 0xcbf29ce484222325n;
const FNV_PRIME = 0x100000001b3n;

export interface AddressParts {
  keyHash: Uint8Array;
  isNode: boolean;
}

export function joinAddress({ keyHash, isNode }: AddressParts): string {
  return bech32m.encode(PREFIX, bech32m.toWords(keyHash)) + (isNode ? NODE : "");
}

export function splitAddress(text: string): AddressParts {
  const lower = typeof text === "string" ? text.trim().toLowerCase() : "";
  const isNode = lower.endsWith(NODE);
  const plain = isNode ? lower.slice(0, -NODE.length) : lower;
  const refuse = (problem: string) => badInput(`${JSON.stringify(lower.slice(0, 80))} is no address: ${problem}`);
  if (!plain.startsWith(`${PREFIX}1`)) throw refuse(`it does not start with ${PREFIX}1`);
  if (plain.length !== PLAIN_LENGTH) throw refuse(`it has ${plain.length} characters, not ${PLAIN_LENGTH}`);
  const decoded = bech32m.decodeUnsafe(plain);
  const keyHash = decoded && decoded.prefix === PREFIX && bech32m.fromWordsUnsafe(decoded.words);
  if (!keyHash) throw refuse("it is mistyped");
  return { keyHash, isNode };
}

/** Checks an address, and gives its one spelling. It may be in upper case or have spaces around it. */
export function parseAddress(text: string): string {
  return joinAddress(splitAddress(text));
}

export function addressOfKey(publicKey: Uint8Array): string {
  return joinAddress({ keyHash: sha3_256(publicKey), isNode: false });
}

/** The shard on which an account lives, in a network of `shards`. */
export function shardOf(address: string, shards: number): number {
  const bytes = new TextEncoder().encode(parseAddress(address));
  const hash = bytes.reduce((hash, byte) => BigInt.asUintN(64, (hash ^ BigInt(byte)) * FNV_PRIME), FNV_OFFSET);
  return Number(hash % BigInt(shards));
}
