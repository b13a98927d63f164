// What a transaction does, in a word and a sum.

import { capitalised, nro, sum } from "./format.js";

/** @import { Transaction } from "../data/types.js" */

/** @param {Transaction} transaction */
export function kindOf({ kind, outputs }) {
  return capitalised((kind ?? (outputs.length > 0 ? "payment" : "transaction")).replaceAll("_", " "));
}

/** @param {Transaction} transaction */
export function totalOf({ amount, outputs }) {
  if (outputs.length > 0) return nro(sum(outputs.map((output) => output.amount)));
  return amount ? nro(amount) : undefined;
}
