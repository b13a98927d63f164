// Signing for an account, alone or together.

import { randomBytes } from "@noble/hashes/utils.js";
import { hex } from "@scure/base";
import * as P from "micro-packed";
import { addressOfKey, parseAddress, shardOf } from "../address.js";
import { type Domain, isSignedBy } from "../encoding/basics.js";
import type { AccountKeys } from "../encoding/state.js";
import { type Action, type KeySignature, possessionBytes } from "../encoding/transactions.js";
import { badInput } from "../error.js";
import { Json, jsonFile } from "../json.js";
import type { Signer } from "../key.js";
import type { Genesis } from "../verify/genesis.js";

export const MAX_ACCOUNT_KEYS = 16;
const LEAST_VALID_BLOCKS = 2_000;
const FURTHER_VALID_BLOCKS = 10_000;

export interface NewKeys {
  /** How many of them must sign. */
  threshold: number;
  /** Each a key, or the contents of a file from {@link signerFile} or `neurochain wallet signer`. */
  keys: (Signer | string)[];
}

/** Checks the result, since a signer of the caller's own may be wrong. */
export async function signWith(signer: Signer, message: Uint8Array): Promise<KeySignature> {
  const [publicKey, signature] = [signer.publicKey, await signer.sign(message)];
  if (isSignedBy(publicKey, message, signature)) return { publicKey, signature };
  throw badInput(`the signer ${addressOfKey(publicKey)} has given a signature that is not its key's`);
}

/** As many of `candidates` as must sign, since each further signature costs a fee. `undefined` if they are too few. */
export function quorumOf<T extends { publicKey: Uint8Array }>(candidates: T[], of: AccountKeys): T[] | undefined {
  const byAddress = new Map(candidates.map((candidate) => [addressOfKey(candidate.publicKey), candidate]));
  const counting = of.keys.flatMap((key) => byAddress.get(key) ?? []);
  return of.threshold > 0 && counting.length >= of.threshold ? counting.slice(0, of.threshold) : undefined;
}

/** At random, so that two machines which sign an equal payment make different transactions. */
export function drawExpiry(height: number): bigint {
  return BigInt(height + LEAST_VALID_BLOCKS + (P.U32LE.decode(randomBytes(4)) % FURTHER_VALID_BLOCKS));
}

/** A public key, with proof that its holder agrees to sign for the account. It holds no secret. */
export async function signerFile(signer: Signer, account: string, genesis: Genesis): Promise<string> {
  const address = parseAddress(account);
  const domain = genesis.domain(shardOf(address, genesis.shards));
  const { publicKey, signature } = await signWith(signer, possessionBytes(domain, address));
  const [public_key, proof] = [hex.encode(publicKey), hex.encode(signature)];
  return jsonFile({ format: 1, account: address, genesis_hash: genesis.hash, public_key, proof });
}

export async function keyChangeOf({ threshold, keys }: NewKeys, domain: Domain, account: string): Promise<Action> {
  const count = keys.length;
  if (count > MAX_ACCOUNT_KEYS || !Number.isInteger(threshold) || threshold < 1 || threshold > count) {
    throw badInput(`an account has 1 to ${MAX_ACCOUNT_KEYS} keys, and a threshold from 1 to their number`);
  }
  const message = possessionBytes(domain, account);
  const prove = async (key: Signer | string) =>
    typeof key === "string" ? readProof(key, message) : signWith(key, message);
  const proofs = await Promise.all(keys.map(prove));
  if (new Set(proofs.map(({ publicKey }) => addressOfKey(publicKey))).size < count)
    throw badInput("a key is listed twice");
  return { TAG: "setKeys", data: { threshold, proofs } };
}

function readProof(file: string, message: Uint8Array): KeySignature {
  const json = Json.ofFile(file, "the signer file", 1);
  const [publicKey, signature] = [json.get("public_key").hex(), json.get("proof").hex()];
  if (!isSignedBy(publicKey, message, signature)) throw json.refuse("is damaged, or is for another account or network");
  return { publicKey, signature };
}
