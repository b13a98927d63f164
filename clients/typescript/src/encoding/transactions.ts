// Payments and changes of keys, which are the actions that this package signs.

import { concatBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import * as P from "micro-packed";
import { sum } from "../amount.js";
import {
  Address,
  Amount,
  Count,
  Domain,
  Hash,
  PublicKey,
  Signature,
  Text,
  hashOf,
  list,
  option,
  sortedBy,
  tagged,
} from "./basics.js";
import { type Parameters, isFirstKey } from "./state.js";

const Output = P.struct({ to: Address, amount: Amount, memo: Text });
export type Output = P.UnwrapCoder<typeof Output>;

const KeySignature = P.struct({ publicKey: PublicKey, signature: Signature });
export type KeySignature = P.UnwrapCoder<typeof KeySignature>;

export const Action = P.mappedTag(P.U8, {
  pay: [0, list(Output)],
  setKeys: [10, P.struct({ threshold: P.U8, proofs: list(KeySignature) })],
});
export type Action = P.UnwrapCoder<typeof Action>;

export const Intent = P.struct({
  domain: Domain,
  sender: Address,
  nonce: Count,
  fee: Amount,
  lastValidHeight: option(P.U64LE),
  action: Action,
});
export type Intent = P.UnwrapCoder<typeof Intent>;

export interface Transaction {
  intent: Intent;
  signatures: KeySignature[];
}

const Signatures = P.mappedTag(P.U8, { first: [1, KeySignature], listed: [2, list(KeySignature)] });

/** Always with its keys attached. */
export const Transaction: P.CoderType<Transaction> = P.apply(P.struct({ intent: Intent, form: Signatures }), {
  encode: ({ intent, form }) => ({ intent, signatures: form.TAG === "first" ? [form.data] : form.data }),
  decode: (transaction: Transaction) => ({ intent: transaction.intent, form: formOf(transaction) }),
});

export function formOf({ intent, signatures }: Transaction): P.UnwrapCoder<typeof Signatures> {
  const [first] = signatures;
  return first && signatures.length === 1 && isFirstKey(first.publicKey, intent.sender)
    ? { TAG: "first", data: first }
    : { TAG: "listed", data: sortedBy(signatures, ({ publicKey }) => hashOf(publicKey)) };
}

export function signingBytes(intent: Intent): Uint8Array {
  return tagged("neuro-transaction|", Intent.encode(intent));
}

export function transactionId(intent: Intent): string {
  return hashOf(signingBytes(intent));
}

/** What a key signs to show that its holder agrees to sign for an account. */
export function possessionBytes(domain: Domain, account: string): Uint8Array {
  return tagged("neuro-signer|", Domain.encode(domain), Address.encode(account));
}

export function outputsOf(action: Action): Output[] {
  return action.TAG === "pay" ? action.data : [];
}

export function leastFee(parameters: Parameters, action: Action, signatures: number): bigint {
  const { fee_base, fee_per_output, fee_per_byte } = parameters;
  if (action.TAG === "setKeys") {
    const verifications = BigInt(signatures + action.data.proofs.length);
    return fee_base * verifications + fee_per_byte * BigInt(Action.encode(action).length);
  }
  const ofOutput = ({ memo }: Output) => fee_per_output + fee_per_byte * BigInt(utf8ToBytes(memo).length);
  return fee_base * BigInt(signatures) + sum(action.data.map(ofOutput));
}

/** The `Transaction` of transaction.proto, which is the envelope that nodes take. */
export function protobufOf(transaction: Transaction): Uint8Array {
  const { domain, sender, nonce, fee, lastValidHeight, action } = transaction.intent;
  const form = formOf(transaction);
  const pair = ({ publicKey, signature }: KeySignature) => message([1, publicKey], [2, signature]);
  const output = ({ to, amount, memo }: Output) => message([1, to], [2, amount], [3, memo]);
  const each = (number: number, items: Uint8Array[]) => items.map((item): Field => [number, item]);
  return message(
    [1, Hash.encode(domain.genesisHash)],
    [2, BigInt(domain.shard)],
    [3, sender],
    [4, BigInt(nonce)],
    [5, fee],
    [6, lastValidHeight],
    [7, form.TAG === "first" ? form.data.publicKey : undefined],
    [8, form.TAG === "first" ? form.data.signature : undefined],
    ...each(9, form.TAG === "listed" ? form.data.map(pair) : []),
    action.TAG === "pay"
      ? [10, message(...each(1, action.data.map(output)))]
      : [18, message([1, BigInt(action.data.threshold)], ...each(2, action.data.proofs.map(pair)))],
  );
}

type Field = [number: number, value: bigint | string | Uint8Array | undefined];

function message(...fields: Field[]): Uint8Array {
  const parts = fields.flatMap(([number, value]) => {
    if (value === undefined) return [];
    if (typeof value === "bigint") return [varint(BigInt(number * 8)), varint(value)];
    const bytes = typeof value === "string" ? utf8ToBytes(value) : value;
    return [varint(BigInt(number * 8 + 2)), varint(BigInt(bytes.length)), bytes];
  });
  return concatBytes(...parts);
}

function varint(value: bigint): Uint8Array {
  return value < 128n
    ? Uint8Array.of(Number(value))
    : Uint8Array.of(Number(value % 128n) + 128, ...varint(value >> 7n));
}
