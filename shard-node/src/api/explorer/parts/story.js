// What has become of an output, and what its sender can do.

import { plural } from "./format.js";

/** @import { Output } from "../data/types.js" */

const REFUND =
  "The sender has the amount back, and the fee is kept. It can never be credited, so sending again is safe";

/**
 * @param {Output} output
 * @param {number} source
 * @param {number} destination
 * @param {number} height the source's newest
 */
export function story({ state, reason, deadline_height, settled_height }, source, destination, height) {
  const left = plural(Math.max((deadline_height ?? 0) - (settled_height ?? height), 0), "block");
  switch (state) {
    case "pending":
      return "It waits for a block. Nothing is paid yet.";
    case "expired":
      return "Its last valid height passed before any block included it. Nothing was paid, not even the fee, so sending again is safe.";
    case "locked":
      return `Waiting for a relayer to bring shard ${destination}'s answer. Without one, it is refunded in ${left}.`;
    case "committed":
      return `Committed with ${left} to spare, so it can no longer be refunded. The credit is not yet confirmed.`;
    case "credited":
      return source === destination
        ? "Paid at once, because sender and recipient are on the same shard."
        : `Committed with ${left} to spare, and credited on shard ${destination}.`;
  }
  switch (reason) {
    case "limit":
      return `It was above what the limit of the channel to shard ${destination} had left. ${REFUND}. Send less, or wait for the limit to refill.`;
    case "backlog":
      return `The channel to shard ${destination} had a full backlog, so the relayer or that shard may have been down for a while. ${REFUND}, once the channel moves.`;
    default:
      return `No answer reached shard ${source} by the deadline. The relayer may have been down or slow. A stopped channel or an outage of shard ${destination} has the same effect. ${REFUND}.`;
  }
}
