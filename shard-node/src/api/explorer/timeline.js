// A transfer drawn against its deadline, in blocks of its source shard.

import { html, svg } from "./dom.js";
import { count, note, tone } from "./widgets.js";

/** @import { Output } from "./api.js" */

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
  if (lockHeight === null || deadline === null) return note(withoutLock(output));
  const reached = output.settled_height ?? Math.max(lockHeight, Math.min(height, deadline));
  const blocks = deadline - lockHeight;
  const percent = (/** @type {number} */ at) => MARGIN + ((100 - 2 * MARGIN) * (at - lockHeight)) / blocks;
  const x = (/** @type {number} */ at) => `${percent(at)}%`;
  const ticks = Array.from({ length: blocks <= MAX_TICKS ? blocks : 0 }, (_, step) => lockHeight + step);
  const anchor = percent(reached) < 25 ? "start" : percent(reached) > 75 ? "end" : "middle";
  const verdict = output.state === "locked" ? "now" : output.state === "refunded" ? "refunded" : "committed";
  const story = withLock(output, deadline - reached);
  const drawing = svg(
    "svg",
    { class: `timeline ${tone(output.state)}`, role: "img", "aria-label": story },
    svg("line", { class: "track", x1: x(lockHeight), x2: x(deadline), y1: AXIS_Y, y2: AXIS_Y }),
    svg("line", { class: "elapsed", x1: x(lockHeight), x2: x(reached), y1: AXIS_Y, y2: AXIS_Y }),
    ...ticks.map((at) => svg("circle", { class: "tick", cx: x(at), cy: AXIS_Y, r: 2 })),
    svg("line", { class: "deadline", x1: x(deadline), x2: x(deadline), y1: AXIS_Y - 12, y2: AXIS_Y + 12 }),
    svg("circle", { class: "reached", cx: x(reached), cy: AXIS_Y, r: 8 }),
    svg("text", { class: "verdict", x: x(reached), y: 14, "text-anchor": anchor }, `${verdict} at ${count(reached)}`),
    svg("text", { x: x(lockHeight), y: 62 }, `locked at ${count(lockHeight)}`),
    svg("text", { x: x(deadline), y: 62, "text-anchor": "end" }, `deadline ${count(deadline)}`),
  );
  return html("div", {}, drawing, note(story));
}

/**
 * @param {Output} output
 * @param {number} blocksLeft
 */
function withLock(output, blocksLeft) {
  const left = `${count(blocksLeft)} ${blocksLeft === 1 ? "block" : "blocks"}`;
  switch (output.state) {
    case "locked":
      return `Waiting for the recipient's shard. It is refunded in ${left} unless that shard answers.`;
    case "committed":
      return `Committed with ${left} to spare, so it can no longer be refunded. The credit is not yet confirmed.`;
    case "credited":
      return `Committed with ${left} to spare, and credited on the recipient's shard.`;
    default:
      return "The recipient's shard did not answer by the deadline, so the sender has the amount back.";
  }
}

/** @param {Output} output */
function withoutLock(output) {
  switch (output.state) {
    case "pending":
      return "In no block yet.";
    case "expired":
      return "Its last valid height passed before any block included it. Nothing was paid.";
    case "refunded":
      return output.reason === "limit"
        ? "Refunded at once, because it was above what the channel's limit had left."
        : "Refunded at once, because the channel to the recipient's shard had a full backlog.";
    default:
      return "Paid at once, because sender and recipient are on the same shard.";
  }
}
