// What holds up both directions of a channel until validators vote: a stop, a restart, a rollback or a realignment.

import { nro } from "../parts/format.js";
import { acknowledged } from "./watch.js";

/** @import { Trouble } from "./diagnosis.js" */
/** @import { End, Watch } from "./watch.js" */

const RUNBOOK = "docs/captured-shard.md";

/**
 * @param {Watch} watch
 * @returns {Trouble[]} in the same order for both directions
 */
export function stops({ source, destination, isLong }) {
  const ends = [source, destination].filter((end) => end !== undefined).sort((a, b) => a.id - b.id);
  const troubles = ends.map((end) => stop(end) ?? pauseVotes(end));
  const [one, other] = ends;
  if (one && other) {
    const rollback = isLong ? (rolledBack(one, other) ?? rolledBack(other, one)) : undefined;
    const mend = rollback ?? leftBehind(one, other) ?? leftBehind(other, one) ?? realigning(ends, isLong);
    troubles.unshift(awaitedRestart(one, other) ?? awaitedRestart(other, one), mend);
  }
  return troubles.filter((trouble) => trouble !== undefined);
}

/** @type {(voted: string, needed: string) => string} */
const tally = (voted, needed) => `(${nro(voted)} of stake has voted, and ${nro(needed)} is needed)`;

/** @type {(end: End) => Trouble | undefined} */
function stop({ id, last: { peer, state, stopped_height, freeze_cause, votes } }) {
  if (state === "open") return undefined;
  const since = stopped_height === null ? "" : ` at height ${stopped_height}`;
  return {
    status: "stuck",
    cause:
      state === "paused"
        ? `shard ${id}'s validators have paused it${since}`
        : `shard ${id} has frozen it${since}, on proof against shard ${peer}: ${freeze_cause}`,
    nextStep:
      `follow ${RUNBOOK}; to open it, validators of shard ${id} run \`neurochain validator resume --peer ${peer}\` ` +
      tally(votes.resume, votes.resume_needed),
  };
}

/** @type {(end: End) => Trouble | undefined} */
function pauseVotes({ id, last: { peer, votes } }) {
  if (votes.pause === "0") return undefined;
  return {
    cause: `validators of shard ${id} vote to pause it ${tally(votes.pause, votes.pause_needed)}`,
    nextStep: `ask them why; \`neurochain validator pause --peer ${peer}\` adds a vote, and \`resume\` takes one back`,
  };
}

/** @type {(restarted: End, voter: End) => Trouble | undefined} */
function awaitedRestart(restarted, voter) {
  const [restart, accepted] = [restarted, voter].map(({ sample }) =>
    sample.restarts.find(({ shard }) => shard === restarted.id),
  );
  if (!restart || (accepted && (accepted.hash === restart.hash || accepted.height > restart.height))) return undefined;
  return {
    status: "stuck",
    cause: `shard ${restarted.id} was restarted at height ${restart.height}, and waits for shard ${voter.id} to accept ${restart.hash}`,
    nextStep: `validators with over 2/3 of shard ${voter.id}'s stake run \`neurochain restart accept\`; see docs/restarting.md`,
  };
}

/**
 * The suspect has made blocks since the witness saw this much of it, and still falls short.
 * @type {(suspect: End, witness: End) => Trouble | undefined}
 */
function rolledBack({ id, sample, last: has }, witness) {
  const fallsShort = [witness.first, witness.last].every(
    (seen) =>
      seen.generation === has.generation &&
      ((!seen.awaits_restatement && seen.received > has.sent) ||
        (!has.awaits_restatement && acknowledged(seen) > has.received)),
  );
  if (!fallsShort || sample.health.status !== "ok") return undefined;
  return {
    status: "stuck",
    cause: `shard ${id} was rolled back to an old copy, or its keys have forged a delivery to shard ${witness.id}`,
    nextStep: `find out which by ${RUNBOOK}; \`neurochain status\` gives the evidence, and the votes that mend it`,
  };
}

/** @type {(behind: End, ahead: End) => Trouble | undefined} */
function leftBehind({ id, last }, ahead) {
  if (last.generation >= ahead.last.generation || !ahead.last.awaits_restatement) return undefined;
  return {
    status: "stuck",
    cause: `shard ${ahead.id} has voted to realign it, and waits for shard ${id} to do the same`,
    nextStep:
      `validators of shard ${id} run \`neurochain validator resume --peer ${ahead.id} --realign\` ` +
      tally(last.votes.resume, last.votes.resume_needed),
  };
}

/** @type {(ends: End[], isLong: boolean) => Trouble | undefined} */
function realigning(ends, isLong) {
  const waiting = ends.filter(({ last }) => last.generation > 0 && last.granted === "0");
  if (waiting.length === 0) return undefined;
  const stages = /** @type {const} */ (["generation", "awaits_restatement", "granted", "locked"]);
  const hasStood = isLong && ends.every(({ first, last }) => stages.every((stage) => first[stage] === last[stage]));
  return hasStood && waiting.every(({ last }) => last.locked === "0")
    ? {
        status: "stuck",
        cause: "both shards have voted to realign it, but no relayer brings each what the other has sent",
        nextStep: "start `neurochain relayer`; one of release 0.1.0 cannot do this",
      }
    : {
        status: "waiting",
        cause: "it is being realigned, and refunds new transfers meanwhile",
        nextStep: "wait until its open locks have run out",
      };
}
