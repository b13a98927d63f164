// What a caller asks for, and the checks that need no node.

import { utf8ToBytes } from "@noble/hashes/utils.js";
import { parseAddress } from "../address.js";
import { checkAmount } from "../amount.js";
import { Text, hashOf } from "../encoding/basics.js";
import { Action } from "../encoding/transactions.js";
import { badInput } from "../error.js";

const MAX_OUTPUTS = 256;
const MAX_MEMO_BYTES = 128;
const MAX_REFERENCE_BYTES = 1_024;

export interface Recipient {
  to: string;
  /** In uNRO. */
  amount: bigint;
  /** Public, and at most 128 bytes. */
  memo?: string;
}

/** One recipient, or up to 256 under one signature. */
export type Recipients = Recipient | { outputs: Recipient[] };

export interface Terms {
  /** In uNRO. By default, the least that the shard is proven to take. */
  fee?: bigint;
  /** Takes a `fee` of over 1 NRO that is over 100 times the least. */
  allowHighFee?: boolean;
  /** Signs also if the channel is stopped, or has too little of its limit left. A refund keeps the fee. */
  ignoreChannel?: boolean;
}

export interface Order extends Terms {
  /** Your name for it, such as an invoice's number. One reference is paid at most once, however often you ask. */
  reference: string;
  /** Says that no transaction which the account has sent without this journal was this one. */
  trustJournal?: boolean;
}

export function paymentOf(recipients: Recipients): Action {
  const outputs = "outputs" in recipients ? recipients.outputs : [recipients];
  if (outputs.length < 1 || outputs.length > MAX_OUTPUTS) {
    throw badInput(`a payment has 1 to ${MAX_OUTPUTS} outputs, not ${outputs.length}`);
  }
  const check = ({ to, amount, memo = "" }: Recipient) => ({
    to: parseAddress(to),
    amount: checkAmount(amount, "an amount"),
    memo: checkText(memo, "a memo", MAX_MEMO_BYTES),
  });
  return { TAG: "pay", data: outputs.map(check) };
}

/** Pays nothing but its fee, and uses up a nonce. */
export function voidOf(account: string): Action {
  return paymentOf({ to: account, amount: 1n });
}

export function checkReference(reference: string): string {
  if (!reference) throw badInput("a payment needs a `reference`, by which it is made at most once");
  return checkText(reference, "a reference", MAX_REFERENCE_BYTES);
}

/** Equal for two actions that do the same. A key's proof differs each time that it is made. */
export function meaningOf(action: Action): string {
  if (action.TAG === "pay") return hashOf(Action.encode(action));
  const keys = action.data.proofs.map(({ publicKey }) => hashOf(publicKey));
  return [action.data.threshold, ...keys.sort()].join();
}

function checkText(text: string, what: string, mostBytes: number): string {
  if (typeof text !== "string" || Text.decode(Text.encode(text)) !== text)
    throw badInput(`${what} is a text in Unicode`);
  const bytes = utf8ToBytes(text).length;
  if (bytes > mostBytes) throw badInput(`${what} has at most ${mostBytes} bytes, not ${bytes}`);
  return text;
}
