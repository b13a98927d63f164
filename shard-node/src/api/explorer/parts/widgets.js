// The small parts that every view is made of.

import { to } from "../routes.js";
import { html } from "./dom.js";
import { count, shorten, utc } from "./format.js";

/** @import { Child } from "./dom.js" */

const TONES = {
  good: ["ok", "voting", "moving", "credited", "committed", "done"],
  busy: ["pending", "locked", "syncing", "mixed", "waiting", "not readable"],
  plain: ["idle", "unknown", "asking", "not listed", "in the set", "not in the set"],
};

/** @param {string} state */
export const tone = (state) => Object.entries(TONES).find(([, states]) => states.includes(state))?.[0] ?? "bad";

/** @param {string} state */
export const badge = (state) => html("span", { class: `badge ${tone(state)}` }, state.replaceAll("_", " "));

/** @param {string} text */
export const code = (text) => html("span", { class: "code" }, text);

/** @type {(href: string, ...label: Child[]) => Element} */
export const link = (href, ...label) => html("a", { href }, ...label);

/** @type {(href: string, name: string, label: string) => Element} */
const codeLink = (href, name, label) => html("a", { class: "code", href, title: label !== name && name }, label);

/** @type {(address: string, label?: string) => Element} */
export const accountLink = (address, label = shorten(address)) => codeLink(to.account(address), address, label);

/** @param {string} id */
export const transactionLink = (id) => codeLink(to.transaction(id), id, shorten(id));

/** @type {(shard: number, height: number) => Element} */
export const blockLink = (shard, height) => link(to.block(shard, height), count(height));

/** @param {number} shard */
export const shardLink = (shard) => link(to.shard(shard), `Shard ${shard}`);

/** @param {number} ms */
export const time = (ms) => html("time", { datetime: new Date(ms).toISOString() }, utc(ms));

/**
 * A memo or a name. `bdi` keeps its changes of direction from reordering the text around it.
 * @param {string} text
 */
export const userText = (text) => html("bdi", { class: "user-text" }, text);

/**
 * Backticks mark a command.
 * @param {string} text
 */
export const withCommands = (text) => text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));

/** @type {(...children: Child[]) => Element} */
export const span = (...children) => html("span", {}, ...children);

/** @type {(...children: Child[]) => Element} */
export const note = (...children) => html("p", { class: "note" }, ...children);

/** @type {(title: string, ...beside: Child[]) => Element} */
export const heading = (title, ...beside) =>
  html("div", { class: "heading", "data-key": "heading" }, html("h1", { tabindex: -1 }, title), ...beside);

/** @type {(title: string, ...children: Child[]) => Element} */
export const card = (title, ...children) =>
  html("section", { class: "card", "aria-label": title, "data-key": title }, html("h2", {}, title), ...children);

/**
 * A card whose rows come in at the top. It stands still while it is pointed at or has the focus.
 * @type {(title: string, ...children: Child[]) => Element}
 */
export function heldCard(title, ...children) {
  const element = card(title, html("span", { class: "held" }, "Held still for you"), ...children);
  element.setAttribute("data-held", "");
  return element;
}

/** @type {(name: string, value: string, ...detail: Child[]) => Element} */
export const tile = (name, value, ...detail) =>
  html(
    "div",
    { class: "card", role: "group", "aria-label": name },
    html("p", { class: "label" }, name),
    html("p", { class: "figure" }, value),
    note(...detail),
  );

/** @type {(...all: Element[]) => Element} */
export const tiles = (...all) => html("div", { class: "tiles", "data-key": "tiles" }, ...all);

/** @param {Record<string, Child>} facts those without a value are left out */
export function factList(facts) {
  const pair = (/** @type {[string, Child]} */ [name, value]) =>
    value && html("div", { "data-key": name }, html("dt", {}, name), html("dd", {}, value));
  return html("dl", {}, ...Object.entries(facts).map(pair));
}

/**
 * @param {string} name
 * @param {Record<string, string | false>} links by label; false where there is no such page
 * @param {string} [position]
 */
export function pager(name, links, position) {
  const anchors = Object.entries(links).flatMap(([label, href]) =>
    href ? [html("a", { href, "data-key": label }, label)] : [],
  );
  return (
    anchors.length > 0 && html("nav", { class: "pager", "aria-label": name }, position && note(position), ...anchors)
  );
}

export const PAGE_ROWS = 25;

/**
 * For a list that does not change.
 * @param {string} name
 * @param {number} skip
 * @param {number} total
 * @param {(skip: number) => string} href
 */
export function countedPager(name, skip, total, href) {
  const next = skip + PAGE_ROWS;
  const links = { Previous: skip > 0 && href(Math.max(skip - PAGE_ROWS, 0)), Next: next < total && href(next) };
  return pager(
    name,
    links,
    skip < total ? `${count(skip + 1)} to ${count(Math.min(next, total))} of ${count(total)}` : "",
  );
}
