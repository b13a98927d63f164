// A transfer drawn against its deadline, in blocks of its source shard.

import { svg } from "./dom.js";
import { count } from "./format.js";
import { tone } from "./widgets.js";

/** @import { Output } from "../data/types.js" */

const AXIS_Y = 34;
/** Percent of the width that is left free at each end. */
const MARGIN = 1.5;
const MAX_TICKS = 50;

/**
 * @param {Output} output
 * @param {number | null} lockHeight
 * @param {number} height the shard's newest
 */
export function timeline(output, lockHeight, height) {
  const deadline = output.deadline_height;
  if (lockHeight === null || deadline === null) return undefined;
  const reached = output.settled_height ?? Math.max(lockHeight, Math.min(height, deadline));
  const blocks = deadline - lockHeight;
  const percent = (/** @type {number} */ at) => MARGIN + ((100 - 2 * MARGIN) * (at - lockHeight)) / blocks;
  const x = (/** @type {number} */ at) => `${percent(at)}%`;
  const ticks = Array.from({ length: blocks <= MAX_TICKS ? blocks : 0 }, (_, step) => lockHeight + step);
  const anchor = percent(reached) < 25 ? "start" : percent(reached) > 75 ? "end" : "middle";
  const word = output.state === "locked" ? "now" : output.state === "refunded" ? "refunded" : "committed";
  const [start, verdict, end] = [
    `locked at ${count(lockHeight)}`,
    `${word} at ${count(reached)}`,
    `deadline ${count(deadline)}`,
  ];
  return svg(
    "svg",
    { class: `timeline ${tone(output.state)}`, role: "img", "aria-label": `In blocks: ${start}, ${verdict}, ${end}` },
    svg("line", { class: "track", x1: x(lockHeight), x2: x(deadline), y1: AXIS_Y, y2: AXIS_Y }),
    svg("line", { class: "elapsed", x1: x(lockHeight), x2: x(reached), y1: AXIS_Y, y2: AXIS_Y }),
    ...ticks.map((at) => svg("circle", { class: "tick", cx: x(at), cy: AXIS_Y, r: 2 })),
    svg("line", { class: "deadline", x1: x(deadline), x2: x(deadline), y1: AXIS_Y - 12, y2: AXIS_Y + 12 }),
    svg("circle", { class: "reached", cx: x(reached), cy: AXIS_Y, r: 8 }),
    svg("text", { class: "verdict", x: x(reached), y: 14, "text-anchor": anchor }, verdict),
    svg("text", { x: x(lockHeight), y: 62 }, start),
    svg("text", { x: x(deadline), y: 62, "text-anchor": "end" }, end),
  );
}
