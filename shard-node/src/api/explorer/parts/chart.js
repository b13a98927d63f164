// How long each of a shard's recent blocks took.

import { html, svg } from "./dom.js";
import { count, duration, plural } from "./format.js";
import { note } from "./widgets.js";

/** @import { Block } from "../data/types.js" */

const SLOTS = 40;
const KINDS = { filled: "with activity", empty: "empty", late: "after a failed round" };

/** @param {Block[]} blocks newest first */
const timed = (blocks) =>
  blocks.flatMap((block, index) => {
    const parent = blocks[index + 1];
    return parent ? [{ block, ms: block.time_ms - parent.time_ms }] : [];
  });

/** @param {Block[]} blocks */
export function medianTime(blocks) {
  const times = timed(blocks).map(({ ms }) => ms);
  const median = times.sort((a, b) => a - b)[Math.floor(times.length / 2)];
  return median === undefined ? "–" : duration(median);
}

/** @param {Block[]} blocks */
export function chart(blocks) {
  const times = timed(blocks);
  const longest = Math.max(...times.map(({ ms }) => ms), 1);
  const slot = 100 / SLOTS;
  const bars = times.map(({ block, ms }, index) => {
    const height = Math.max((100 * ms) / longest, 4);
    const shape = { x: `${100 - slot * (index + 0.85)}%`, y: `${100 - height}%`, width: `${slot * 0.7}%` };
    const kind = block.round > 0 ? "late" : block.event_count > 0 ? "filled" : "empty";
    const title = `Block ${count(block.height)}: ${duration(ms)}, ${plural(block.tx_count, "transaction")}`;
    return svg("rect", { ...shape, height: `${height}%`, rx: 2, class: kind }, svg("title", {}, title));
  });
  const label = `The times of the last ${plural(times.length, "block")}. The longest is ${duration(longest)}`;
  return svg("svg", { class: "chart", role: "img", "aria-label": label }, ...bars);
}

export function legend() {
  const keys = Object.entries(KINDS).map(([kind, label]) => html("span", { class: `key ${kind}` }, label));
  return html("div", { class: "legend" }, note("Each bar is the time that a block took."), ...keys);
}
