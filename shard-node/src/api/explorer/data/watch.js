// The two ends of a channel, now and a while ago. What has not moved between the two is stuck.

/** @import { Shard } from "./shard.js" */
/** @import { Channel, Sample } from "./types.js" */

/** As in `neurochain status`. */
const SHORTEST_WATCH_MS = 3000;
const LONGEST_WATCH_MS = 10_000;
const FEWEST_BLOCKS = 2;

/**
 * @typedef {object} End
 * @property {number} id its shard
 * @property {Sample} sample
 * @property {Channel} first
 * @property {Channel} last
 * @property {boolean} isRecent `first` is not from before a pause, of the page or of a shard
 *
 * @typedef {object} Watch
 * @property {End | undefined} source undefined while no node of its shard answers
 * @property {End | undefined} destination
 * @property {boolean} isLong enough time and blocks lie between `first` and `last`
 */

/**
 * @param {Shard} source
 * @param {Shard} destination
 * @returns {Watch}
 */
export function watch(source, destination) {
  const start = Math.min(...[source, destination].filter((shard) => shard.now).map(longAgo));
  const isLong = [source, destination].every(({ now, samples }) => !now || samples.some((it) => it.seenAt <= start));
  const since = isLong ? start : performance.now() - SHORTEST_WATCH_MS;
  return { source: end(source, destination, since), destination: end(destination, source, since), isLong };
}

/**
 * The last moment since which the shard has been watched for long enough.
 * @param {Shard} shard
 */
function longAgo({ now, samples }) {
  const next = samples.find(({ health }) => health.height > (now?.health.height ?? 0) - FEWEST_BLOCKS);
  const moment = Math.min((next?.seenAt ?? 0) - 1, performance.now() - SHORTEST_WATCH_MS);
  return next === samples[0] ? -Infinity : moment;
}

/**
 * @param {Shard} shard
 * @param {Shard} peer
 * @param {number} since
 */
function end({ id, now, samples }, peer, since) {
  const earlier = samples.findLast(({ seenAt }) => seenAt <= since) ?? samples[0];
  const [first, last] = [earlier, now].map((sample) => sample?.channels.find((it) => it.peer === peer.id));
  const isRecent = performance.now() - (earlier?.seenAt ?? 0) < LONGEST_WATCH_MS;
  return now && first && last ? { id, sample: now, first, last, isRecent } : undefined;
}

/** @param {Channel} channel */
export const acknowledged = (channel) => channel.sent - channel.outstanding_packets;
