// An amount is a bigint of uNRO. No number is ever taken for one, since a float cannot hold every amount.

import { badInput } from "./error.js";

const MICRO = 1_000_000n;
const DECIMALS = 6;
const MAX_AMOUNT = 2n ** 64n - 1n;

/** The uNRO in a decimal text of NRO: `nro("12.5")` is `12_500_000n`. */
export function nro(text: string): bigint {
  const parts = typeof text === "string" ? /^(\d{1,20})(?:\.(\d{1,6}))?$/.exec(text.trim()) : null;
  if (!parts) throw badInput(`an amount of NRO is a text like "12.5", with at most six decimals, not ${show(text)}`);
  const [, whole = "", fraction = ""] = parts;
  return BigInt(whole) * MICRO + BigInt(fraction.padEnd(DECIMALS, "0"));
}

/** The inverse of {@link nro}. */
export function formatNro(amount: bigint): string {
  if (amount < 0n) return `-${formatNro(-amount)}`;
  const fraction = (amount % MICRO).toString().padStart(DECIMALS, "0").replace(/0+$/, "");
  return `${amount / MICRO}${fraction && "."}${fraction}`;
}

export function checkAmount(amount: bigint, what: string): bigint {
  if (typeof amount === "bigint" && amount > 0n && amount <= MAX_AMOUNT) return amount;
  throw badInput(`${what} is a bigint of uNRO from 1 to 2^64 - 1, such as nro("12.5"), not ${show(amount)}`);
}

export function sum(amounts: bigint[]): bigint {
  return amounts.reduce((total, amount) => total + amount, 0n);
}

function show(value: unknown): string {
  return typeof value === "string" ? JSON.stringify(value.slice(0, 40)) : `the ${typeof value} ${String(value)}`;
}
