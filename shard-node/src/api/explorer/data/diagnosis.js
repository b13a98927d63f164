// Whether a channel moves, and if not, why and what to do. The rules and words are those of `neurochain status`.

import { nro } from "../parts/format.js";
import { stops } from "./stops.js";
import { acknowledged, watch } from "./watch.js";

/** @import { Shard } from "./shard.js" */
/** @import { Channel, Problem } from "./types.js" */
/** @import { End, Watch } from "./watch.js" */

/**
 * @typedef {object} Trouble
 * @property {string} [status] the channel's, unless this is only a warning
 * @property {string} cause
 * @property {string} nextStep
 *
 * @typedef {object} Direction
 * @property {Shard} source
 * @property {Shard} destination
 * @property {string} status `idle`, `moving`, `waiting`, `refunding`, `stuck` or `unknown`
 * @property {Channel | undefined} load the source's end
 * @property {Problem[]} problems
 */

const MAX_BACKLOG_PACKETS = 64;
const NEARLY_USED_PERCENT = 30n;
const MISSED_GRANT_PERCENT = 10n;

/**
 * @param {Shard} source
 * @param {Shard} destination
 * @returns {Direction}
 */
export function diagnose(source, destination) {
  const watched = watch(source, destination);
  const bothWays = stops(watched);
  const isStopped = bothWays.some(({ status }) => status);
  const holdup = isStopped ? undefined : packetTrouble(watched, source, destination);
  const ofLimit = isStopped || holdup?.status === "stuck" ? [] : limitTroubles(watched);
  const oneWay = [...(holdup ? [holdup] : []), ...ofLimit];

  const pair = [source.id, destination.id];
  /** @type {(subject: string) => (trouble: Trouble) => Problem} */
  const about =
    (subject) =>
    ({ cause, nextStep }) => ({ subject, cause, nextStep });
  const problems = [
    ...bothWays.map(about(`Channel ${Math.min(...pair)} ↔ ${Math.max(...pair)}`)),
    ...oneWay.map(about(`Channel ${source.id} → ${destination.id}`)),
  ];
  const status = [...bothWays, ...oneWay].find(({ status }) => status)?.status ?? calmStatus(watched.source);
  return { source, destination, status, load: watched.source?.last, problems };
}

/** @param {End | undefined} source */
function calmStatus(source) {
  if (!source) return "unknown";
  if (source.last.outstanding_packets === 0) return "idle";
  return hasStood(source) ? "waiting" : "moving";
}

/** @param {End} source */
const hasStood = ({ first, last }) => first.outstanding_packets > 0 && acknowledged(first) === acknowledged(last);

/**
 * @param {Watch} watched
 * @param {Shard} from
 * @param {Shard} to
 * @returns {Trouble | undefined}
 */
function packetTrouble({ source, destination, isLong }, from, to) {
  if (!source || source.last.outstanding_packets === 0) return undefined;
  const isFull = source.last.outstanding_packets >= MAX_BACKLOG_PACKETS;
  /** @type {(cause: string, nextStep: string) => Trouble} */
  const stuck = (cause, nextStep) => ({
    status: "stuck",
    cause: cause + (isFull ? "; its backlog is full, so new transfers are refunded at once" : ""),
    nextStep,
  });

  const down = [from, to].find((shard) => (shard.now ? shard.status !== "ok" : shard.status === "unreachable"));
  // Packets that are being acknowledged show that only this browser cannot reach the shard.
  if (down && (down.now || hasStood(source))) {
    const effect =
      down === from
        ? "its locks neither commit nor expire"
        : "transfers to it are refunded at their deadline, and committed ones wait for it";
    return stuck(
      `shard ${down.id} is ${down.status}: ${effect}`,
      `bring shard ${down.id} back; the channel then clears by itself`,
    );
  }
  const refunding = refundingTrouble(source, destination);
  if (refunding || !isLong || !hasStood(source)) return refunding;
  if (!destination) {
    return stuck(
      `no answer from shard ${to.id} arrives, so the relayer or shard ${to.id} may be down`,
      "run `neurochain status`, which sees both shards",
    );
  }
  const hasArrived = destination.last.received > acknowledged(source.last);
  const [sender, receiver] = hasArrived ? [destination, source] : [source, destination];
  if (receiver.sample.health.awaiting_check.includes(sender.id)) {
    return stuck(
      `a delivery from shard ${sender.id} waits at shard ${receiver.id}, whose validators' check has not passed it`,
      `read \`checks\` in the /health of shard ${receiver.id}'s validators. If their checking nodes are level with ` +
        `shard ${sender.id}, that delivery is forged: follow docs/captured-shard.md, and see that a relayer runs`,
    );
  }
  const missing = hasArrived ? "answers back" : "packets";
  return stuck(
    `both shards are live, but no relayer brings shard ${sender.id}'s ${missing} to shard ${receiver.id}`,
    "start `neurochain relayer`, or read the log of the one that runs",
  );
}

/** @type {(source: End, destination: End | undefined) => Trouble | undefined} */
function refundingTrouble(source, destination) {
  const { id: from, first, last } = source;
  const to = last.peer;
  if (first.outstanding_packets === 0) return undefined;
  if (destination && destination.last.withheld > 0 && destination.last.received >= first.sent) {
    return {
      status: "refunding",
      cause: `shard ${from} knows no limit and has sent more than shard ${to}'s, so shard ${to} answers neither that packet nor those behind it`,
      nextStep: `it clears when they are refunded at their deadline; shard ${from} learns the limit under protocol version 2, from a relayer of this release`,
    };
  }
  if (hasStood(source) || !source.isRecent || last.refunded_total === first.refunded_total) return undefined;
  return {
    status: "refunding",
    cause: `shard ${to}'s answers reach shard ${from} after the deadline`,
    nextStep: `run a relayer nearer to both shards, and check that shard ${to} keeps shard ${from}'s pace`,
  };
}

/** @type {(available: string | null, limit: string | null) => boolean} */
const isNearlyUsed = (available, limit) =>
  available !== null && limit !== null && BigInt(available) * 100n < BigInt(limit) * NEARLY_USED_PERCENT;

/** @type {(watched: Watch) => Trouble[]} */
function limitTroubles({ source, destination, isLong }) {
  const { incoming_limit: limit = null, incoming_available: available = null } = destination?.last ?? {};
  if (!source || !destination || limit === null || available === null) return [];
  const troubles = [];
  const missed = BigInt(destination.first.grant) - BigInt(source.last.granted);
  const readsGrants = source.last.incoming_limit !== null;
  const isLeftOut = readsGrants && source.first.granted === source.last.granted;
  if (isLong && isLeftOut && missed * 100n > BigInt(limit) * MISSED_GRANT_PERCENT) {
    troubles.push({
      status: isNearlyUsed(source.last.available, source.last.limit) ? "stuck" : undefined,
      cause: `no relayer brings shard ${destination.id}'s grants to shard ${source.id}, which does not learn what it may send`,
      nextStep: "start `neurochain relayer`; one of release 0.1.0 carries no grants",
    });
  }
  if (isNearlyUsed(available, limit)) {
    troubles.push({
      cause: `its limit is used up, or nearly: ${nro(available)} of ${nro(limit)} is left`,
      nextStep: `it refills in a day, and shard ${destination.id} can vote for a higher channel_limit_bps; if nobody expects these transfers, follow docs/captured-shard.md`,
    });
  }
  return troubles;
}
