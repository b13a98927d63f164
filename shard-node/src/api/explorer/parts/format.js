// Numbers, times and addresses as text. Every time is in UTC.

const UNRO_PER_NRO = 1_000_000n;

/** @param {number | bigint} value */
export const count = (value) => value.toLocaleString("en-US");

/** @type {(value: number, noun: string) => string} */
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/**
 * Exact for any amount, which a float is not.
 * @param {string | bigint} unro
 * @returns {string}
 */
export function nro(unro) {
  const amount = BigInt(unro);
  if (amount < 0n) return `−${nro(-amount)}`;
  const fraction = String(amount % UNRO_PER_NRO).padStart(6, "0");
  return `${count(amount / UNRO_PER_NRO)}${`.${fraction}`.replace(/\.?0*$/, "")} NRO`;
}

/** @param {string[]} amounts */
export const sum = (amounts) => amounts.reduce((total, amount) => total + BigInt(amount), 0n);

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(Math.max(ms, 0))} ms`;
  return ms < 120_000 ? `${(ms / 1000).toFixed(1)} s` : `${count(Math.round(ms / 60_000))} min`;
}

/** @param {number} blocks which a node counts up to 100 */
export const missed = (blocks) => `${blocks < 100 ? "" : "at least "}the last ${plural(blocks, "block")}`;

/** @param {number} ms since 1970 */
export const utc = (ms) => `${new Date(ms).toISOString().slice(0, 19).replace("T", " ")} UTC`;

/** @param {string} name an address or a hash */
export const shorten = (name) => `${name.slice(0, 9)}…${name.slice(name.endsWith(".node") ? -9 : -6)}`;

/** @param {string} clause */
export const capitalised = (clause) => clause.charAt(0).toUpperCase() + clause.slice(1);

/** @param {string} clause */
export const sentence = (clause) => `${capitalised(clause)}.`;
