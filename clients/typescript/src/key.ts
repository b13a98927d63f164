import { sha3_256 } from "@noble/hashes/sha3.js";
import { randomBytes } from "@noble/hashes/utils.js";
import { ml_dsa65 } from "@noble/post-quantum/ml-dsa.js";
import { entropyToMnemonic, mnemonicToEntropy } from "@scure/bip39";
import { wordlist } from "@scure/bip39/wordlists/english.js";
import * as P from "micro-packed";
import { addressOfKey, shardOf } from "./address.js";
import { MAX_SHARDS, tagged } from "./encoding/basics.js";
import { badInput } from "./error.js";
import { Json } from "./json.js";

const SEED_BYTES = 32;
const PHRASE_WORDS = 24;

const Derivation = P.struct({
  seed: P.bytes(SEED_BYTES),
  shards: P.U32LE,
  shard: P.U32LE,
  index: P.U64LE,
  attempt: P.U32LE,
});

/** Whatever signs with pure ML-DSA-65: a {@link Key}, or your own bridge to another machine. */
export interface Signer {
  readonly publicKey: Uint8Array;
  sign(message: Uint8Array): Uint8Array | Promise<Uint8Array>;
}

/** One of a network's shards. */
export interface Place {
  shard: number;
  shards: number;
}

/** Its secret is in private fields, so that logging it or turning it into JSON shows none. */
export class Key implements Signer {
  readonly address: string;
  readonly publicKey: Uint8Array;
  readonly #seed: Uint8Array;
  readonly #secret: Uint8Array;

  private constructor(seed: Uint8Array) {
    const { publicKey, secretKey } = ml_dsa65.keygen(seed);
    this.address = addressOfKey(publicKey);
    this.publicKey = publicKey;
    this.#seed = Uint8Array.from(seed);
    this.#secret = secretKey;
  }

  /** A new key, on any shard or on the one given. */
  static generate(place?: Place): Key {
    return Key.#search(place ?? { shard: 0, shards: 1 }, () => randomBytes(SEED_BYTES));
  }

  static fromSeed(seed: Uint8Array): Key {
    if (seed.length !== SEED_BYTES) throw badInput(`a seed has ${SEED_BYTES} bytes, not ${seed.length}`);
    return new Key(seed);
  }

  /** The 24 words of `wallet new`, in any case and with any spaces or numbers between them. */
  static fromPhrase(phrase: string): Key {
    const words: string[] = phrase.toLowerCase().match(/\p{L}+/gu) ?? [];
    if (words.length !== PHRASE_WORDS) throw badInput(`a phrase has ${PHRASE_WORDS} words, not ${words.length}`);
    const unknown = words.findIndex((word) => !wordlist.includes(word));
    if (unknown >= 0) throw badInput(`word ${unknown + 1} of the phrase is not in the list of words`);
    try {
      return new Key(mnemonicToEntropy(words.join(" "), wordlist));
    } catch {
      throw badInput("the phrase's checksum fails: a word is wrong, or two are swapped");
    }
  }

  /** The text of a key file that has no passphrase, such as a devnet's. */
  static fromFile(file: string | object): Key {
    const json = Json.ofFile(file, "the key file", 1);
    if (json.get("encrypted_seed").optional()) {
      throw json.refuse("has a passphrase: give Key.fromPhrase the words of `neurochain wallet show --phrase`");
    }
    if (!/^[0-9a-f]{64}$/i.test(json.get("seed").text())) throw json.refuse("has a seed that is not 64 hex digits");
    const key = new Key(json.get("seed").hex());
    if (key.address !== json.get("address").text()) throw json.refuse("is damaged: its seed does not give its address");
    return key;
  }

  /** The recovery phrase. Whoever has it can spend. */
  phrase(): string {
    return entropyToMnemonic(this.#seed, wordlist);
  }

  /** The same key as `wallet derive` gives. */
  derive({ shard, shards, index }: Place & { index: number | bigint }): Key {
    const isWhole = typeof index === "bigint" || Number.isSafeInteger(index);
    if (!isWhole || index < 0 || index >= 2n ** 64n) throw badInput(`an index is from 0 to 2^64 - 1, not ${index}`);
    const path = { seed: this.#seed, shards, shard, index: BigInt(index) };
    const seed = (attempt: number) => sha3_256(tagged("neuro-derive|", Derivation.encode({ ...path, attempt })));
    return Key.#search({ shard, shards }, seed);
  }

  sign(message: Uint8Array): Uint8Array {
    return ml_dsa65.sign(message, this.#secret);
  }

  static #search({ shard, shards }: Place, seed: (attempt: number) => Uint8Array): Key {
    if (![shard, shards].every(Number.isInteger) || shard < 0 || shard >= shards || shards > MAX_SHARDS) {
      throw badInput(`there is no shard ${shard} of ${shards}: a network has 1 to ${MAX_SHARDS}, counted from 0`);
    }
    for (let attempt = 0; ; attempt++) {
      const key = new Key(seed(attempt));
      if (shardOf(key.address, shards) === shard) return key;
    }
  }
}
