// What is wrong with a shard itself, and what to do.

import { count, missed, shorten } from "../parts/format.js";
import { HERE } from "./network.js";

/** @import { Shard } from "./shard.js" */
/** @import { Problem } from "./types.js" */

/** @type {Record<string, string>} */
const CURES = {
  unreachable:
    "start one of its nodes, or check the `http` URLs in the network file, their certificates and the firewall",
  "not readable": "change that on the node, and start it again",
  wrong_clock: "synchronise its host's clock",
  syncing: "wait for it to catch up",
  stalled:
    "validators with over 2/3 of the stake must run and reach each other over UDP: start those that are down, mend " +
    "the network, or lift a halt_height. If a third of the stake is lost for good, follow docs/restarting.md",
  stranded: "stop it, and run `neurochain snapshot fetch` on its home",
  outdated: "install the release that its reason names, and start it again",
  diverged: "give it the other nodes' version, then run `neurochain snapshot fetch` on its home",
};

/**
 * @param {Shard} shard
 * @returns {Problem[]}
 */
export function shardProblems(shard) {
  const { id, status, now, failure } = shard;
  const subject = `Shard ${id}`;
  if (status === "asking" || status === "not listed") return [];
  if (!now || status !== "ok") {
    const cause = failure?.message ?? `it is ${status}: ${now?.health.reason}`;
    return [{ subject, cause, nextStep: CURES[status] ?? "read the node's log" }];
  }
  const silent = now.validators.filter(({ active, voting }) => active && !voting);
  const ofValidators = silent.map(({ address, blocks_missed }) => ({
    subject,
    cause: `validator ${shorten(address)} is not voting: it has missed ${missed(blocks_missed)}`,
    nextStep: "its operator starts its node, or reads that node's /health. It loses its seat if it stays absent",
  }));
  return [...ownNodeProblems(shard), ...ofValidators];
}

/**
 * Of the node that serves the page, while its shard is well.
 * @type {(shard: Shard) => Problem[]}
 */
function ownNodeProblems({ answers }) {
  const health = answers.get(HERE);
  if (!health || health instanceof Error || health.status === "ok") return [];
  const nextStep =
    health.status === "stalled"
      ? "the shard goes on without it: do what its reason says, or check its peers, its UDP port and its halt_height"
      : (CURES[health.status] ?? "read the node's log");
  return [{ subject: "This node", cause: `it is ${health.status}: ${health.reason}`, nextStep }];
}

/**
 * A sentence for each run of blocks that the shard's node has no record of.
 * @param {Shard} shard
 */
export const gapNotes = ({ id, now }) =>
  (now?.health.gaps ?? []).map(
    ({ first, last }) =>
      `The node that answers for shard ${id} started from a snapshot, and has no record of blocks ${count(first)} ` +
      `to ${count(last)}. It gets them from its peers if one has them.`,
  );
