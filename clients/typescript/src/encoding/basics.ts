// The small types of docs/encoding.md. Each coder has `encode` and `decode`, and refuses trailing bytes.

import { sha3_256 } from "@noble/hashes/sha3.js";
import { concatBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import { ml_dsa65 } from "@noble/post-quantum/ml-dsa.js";
import { hex } from "@scure/base";
import * as P from "micro-packed";
import { joinAddress, splitAddress } from "../address.js";

export const MAX_SHARDS = 64;
const KEY_BYTES = 1952;
const SIGNATURE_BYTES = 3309;

/** In lower-case hex, so that `===` compares two. */
export const Hash = P.apply(P.bytes(32), hex);
export const Amount = P.U64LE;
/** A `u64` that no chain takes past 2^53, such as a height or a nonce. */
export const Count = P.apply(P.U64LE, P.coders.numberBigint);
export const PublicKey = P.bytes(KEY_BYTES);
export const Signature = P.bytes(P.U32LE);
export const Address = P.apply(P.struct({ keyHash: P.bytes(32), isNode: P.bool }), {
  encode: joinAddress,
  decode: splitAddress,
});
/** A memo may start with a byte order mark, which a decoder drops unless told not to. */
export const Text = P.apply(P.bytes(P.U32LE), {
  encode: (bytes: Uint8Array) => new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes),
  decode: (text: string) => utf8ToBytes(text),
});

export const Domain = P.struct({ genesisHash: Hash, shard: P.U32LE });
export type Domain = P.UnwrapCoder<typeof Domain>;

export function list<T>(item: P.CoderType<T>): P.CoderType<T[]> {
  return P.array(P.U32LE, item);
}

export function option<T>(inner: P.CoderType<T>): P.CoderType<T | undefined> {
  return P.wrap<T | undefined>({
    encodeStream(writer, value) {
      P.bool.encodeStream(writer, value !== undefined);
      if (value !== undefined) inner.encodeStream(writer, value);
    },
    decodeStream: (reader) => (P.bool.decodeStream(reader) ? inner.decodeStream(reader) : undefined),
  });
}

export function tagged(tag: string, ...parts: Uint8Array[]): Uint8Array {
  return concatBytes(utf8ToBytes(tag), ...parts);
}

/** SHA3-256 of the parts. A number is one byte. */
export function hashOf(...parts: (Uint8Array | number)[]): string {
  const bytes = parts.map((part) => (typeof part === "number" ? Uint8Array.of(part) : part));
  return hex.encode(sha3_256(concatBytes(...bytes)));
}

export function isSignedBy(publicKey: Uint8Array, message: Uint8Array, signature: Uint8Array): boolean {
  const fits = publicKey.length === KEY_BYTES && signature.length === SIGNATURE_BYTES;
  return fits && ml_dsa65.verify(signature, message, publicKey);
}

/** Sorts by a text's code units, whatever the locale. */
export function sortedBy<T>(items: readonly T[], key: (item: T) => string): T[] {
  const keyed = items.map((item) => ({ item, key: key(item) }));
  return keyed.sort((a, b) => (a.key < b.key ? -1 : Number(a.key > b.key))).map(({ item }) => item);
}
