// The entries of the state that a wallet reads, and their proofs.

import * as P from "micro-packed";
import { addressOfKey, joinAddress, splitAddress } from "../address.js";
import { Address, Amount, Count, Hash, hashOf, list } from "./basics.js";

const LEAF = 2;
const BRANCH = 3;

export const Account = P.struct({ balance: Amount, nonce: Count, locked: Amount, incoming: P.U128LE });
export type Account = P.UnwrapCoder<typeof Account>;

/** People know a key by its plain address. */
const KeyHash = P.apply(P.bytes(32), {
  encode: (keyHash: Uint8Array) => joinAddress({ keyHash, isNode: false }),
  decode: (address: string) => splitAddress(address).keyHash,
});

export const AccountKeys = P.struct({ threshold: P.U8, keys: list(KeyHash) });
export type AccountKeys = P.UnwrapCoder<typeof AccountKeys>;

/** Named as in the genesis file, and in the order of their bytes. */
export const PARAMETER_NAMES = [
  "min_stake",
  "slash_fraction_double_sign_bps",
  "slash_reward_fraction_bps",
  "jail_blocks",
  "relay_timeout_blocks",
  "epoch_blocks",
  "unbonding_blocks",
  "max_validators",
  "fee_base",
  "fee_per_output",
  "fee_per_byte",
  "fee_proposer_bps",
  "fee_reward_pool_bps",
  "epoch_reward_bps",
] as const;
export type Parameters = Record<(typeof PARAMETER_NAMES)[number], bigint>;

export function mapParameters<T>(value: (name: keyof Parameters) => T): Record<keyof Parameters, T> {
  return Object.fromEntries(PARAMETER_NAMES.map((name) => [name, value(name)])) as Record<keyof Parameters, T>;
}

export const Parameters: P.CoderType<Parameters> = P.struct(mapParameters(() => P.U64LE));

export const StateProof = P.struct({
  steps: list(P.struct({ bit: P.U8, other: Hash })),
  leafPath: Hash,
  leafValue: Hash,
});
export type StateProof = P.UnwrapCoder<typeof StateProof>;

/** The hashes of an entry's key and value. One without a value is not in the tree. */
export interface Entry {
  path: string;
  value: string | undefined;
}

export function accountEntry(address: string, account: Account): Entry {
  const bytes = Account.encode(account);
  return { path: hashOf(0x00, Address.encode(address)), value: bytes.some(Boolean) ? hashOf(0x00, bytes) : undefined };
}

export function keysEntry(address: string, keys: AccountKeys): Entry {
  const value = (keys: AccountKeys) => hashOf(0x13, AccountKeys.encode(keys));
  const isFirst = value(keys) === value(firstKey(address));
  return { path: hashOf(0x16, Address.encode(address)), value: isFirst ? undefined : value(keys) };
}

export function parametersEntry(parameters: Parameters): Entry {
  return { path: hashOf(0x02), value: hashOf(0x02, Parameters.encode(parameters)) };
}

/** The keys of an account that has set none. */
export function firstKey(address: string): AccountKeys {
  return { threshold: 1, keys: [joinAddress({ ...splitAddress(address), isNode: false })] };
}

export function isFirstKey(publicKey: Uint8Array, address: string): boolean {
  return firstKey(address).keys.includes(addressOfKey(publicKey));
}

export function isEntryOf(root: string, { path, value }: Entry, { steps, leafPath, leafValue }: StateProof): boolean {
  if (!steps.every(({ bit }, depth) => bit > (steps[depth - 1]?.bit ?? -1))) return false;
  const bits = BigInt(`0x${path}`);
  const climb = (node: string, { bit, other }: StateProof["steps"][number]) => {
    const children = (bits >> BigInt(255 - bit)) & 1n ? [other, node] : [node, other];
    return hashOf(BRANCH, bit, ...children.map((child) => Hash.encode(child)));
  };
  const leaf = hashOf(LEAF, Hash.encode(leafPath), Hash.encode(leafValue));
  return (leafPath === path ? leafValue : undefined) === value && steps.reduceRight(climb, leaf) === root;
}
