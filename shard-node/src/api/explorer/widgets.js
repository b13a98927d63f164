// The small parts that every view is made of.

import { html } from "./dom.js";

/** @import { Child } from "./dom.js" */

const UNRO_PER_NRO = 1_000_000n;

/** @type {Record<string, string>} */
const TONES = {
  ok: "good",
  active: "good",
  open: "good",
  credited: "good",
  committed: "good",
  pending: "busy",
  locked: "busy",
  syncing: "busy",
  mixed: "busy",
  inactive: "plain",
};

/** @param {string} state */
export const tone = (state) => TONES[state] ?? "bad";

/** @param {number | bigint} value */
export const count = (value) => value.toLocaleString("en-US");

/**
 * Exact for any amount, which a float is not.
 * @param {string | bigint} unro
 */
export function nro(unro) {
  const fraction = String(BigInt(unro) % UNRO_PER_NRO).padStart(6, "0");
  return `${count(BigInt(unro) / UNRO_PER_NRO)}${`.${fraction}`.replace(/\.?0*$/, "")} NRO`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(Math.max(ms, 0))} ms`;
  return ms < 120_000 ? `${(ms / 1000).toFixed(1)} s` : `${count(Math.round(ms / 60_000))} min`;
}

/** @type {(state: string, label?: string) => Element} */
export const badge = (state, label = state) => html("span", { class: `badge ${tone(state)}` }, label);

/** @param {string} text */
export const code = (text) => html("span", { class: "code" }, text);

/** @param {string} query */
export const route = (query) => `#/${new URLSearchParams({ q: query })}`;

/** @type {(query: string, label?: string) => Element} */
export const link = (query, label = query) => html("a", { class: "code", href: route(query), title: query }, label);

/** @param {string} address */
export const shortLink = (address) => link(address, `${address.slice(0, 10)}…${address.slice(-9)}`);

/** @param {number} height */
export const blockLink = (height) => link(String(height), count(height));

/** @type {(title: string, ...children: Child[]) => Element} */
export const card = (title, ...children) =>
  html("section", { class: "card", "aria-label": title }, html("h2", {}, title), ...children);

/** @param {string} text */
export const note = (text) => html("p", { class: "note" }, text);

/** @param {Record<string, Child>} facts */
export function factList(facts) {
  const pairs = Object.entries(facts).flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]);
  return html("dl", {}, ...pairs);
}

/**
 * @template Item
 * @param {Item[]} items
 * @param {Record<string, (item: Item) => Child>} columns
 * @param {string} whenEmpty
 */
export function table(items, columns, whenEmpty) {
  if (items.length === 0) return note(whenEmpty);
  const head = html("tr", {}, ...Object.keys(columns).map((name) => html("th", { scope: "col" }, name)));
  const rows = items.map((item) => html("tr", {}, ...Object.values(columns).map((cell) => html("td", {}, cell(item)))));
  return html("div", { class: "scroll" }, html("table", {}, html("thead", {}, head), html("tbody", {}, ...rows)));
}
