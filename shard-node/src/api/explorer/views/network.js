// The whole network at a glance.

import { diagnose } from "../data/diagnosis.js";
import { shardProblems } from "../data/problems.js";
import { blockTable } from "../parts/blocks.js";
import { channelCard } from "../parts/channels.js";
import { chart, legend, medianTime } from "../parts/chart.js";
import { html } from "../parts/dom.js";
import { count } from "../parts/format.js";
import { problemCard, unlistedCard } from "../parts/problems.js";
import { votingCount } from "../parts/validators.js";
import { badge, factList, heading, heldCard, note, shardLink } from "../parts/widgets.js";

/** @import { Network } from "../data/network.js" */
/** @import { Shard } from "../data/shard.js" */
/** @import { View } from "../data/types.js" */

const LISTED_BLOCKS = 8;

/**
 * @param {Network} network
 * @returns {Promise<View>}
 */
export async function networkView({ shards, home }) {
  const pairs = shards.flatMap((source) => shards.filter((it) => it !== source).map((it) => diagnose(source, it)));
  const directions = pairs.filter(({ source, destination }) => source.urls.length + destination.urls.length > 0);
  const problems = [...shards.flatMap(shardProblems), ...directions.flatMap(({ problems }) => problems)];
  const blocks = shards.flatMap((shard) => (shard.now?.blocks ?? []).map((block) => ({ shard, block })));
  const newest = blocks.sort((a, b) => b.block.time_ms - a.block.time_ms).slice(0, LISTED_BLOCKS);
  const whenEmpty = shards.some(({ now }) => now) ? undefined : "No node has answered.";
  const content = [
    heading("Network"),
    problemCard(problems),
    html("div", { class: "shards", "data-key": "shards" }, ...shards.map((shard) => shardCard(shard, shard === home))),
    legend(),
    unlistedCard(shards),
    channelCard(directions),
    heldCard("Latest blocks", await blockTable(newest, { namesShard: true, whenEmpty })),
  ];
  return { title: "Network", content };
}

/** @type {(shard: Shard, isHome: boolean) => Element} */
function shardCard(shard, isHome) {
  const { id, now, status } = shard;
  const top = html(
    "div",
    { class: "heading" },
    html("h2", {}, shardLink(id)),
    badge(status),
    isHome && note("serves this page"),
  );
  const facts = now && {
    Height: count(now.health.height),
    "Block time": medianTime(now.blocks),
    Voting: votingCount(shard),
  };
  return html(
    "section",
    { class: "card", "aria-label": `Shard ${id}`, "data-key": id },
    top,
    facts ? factList(facts) : note(status === "asking" ? "Asking its nodes…" : "Nothing is known of it."),
    now && chart(now.blocks),
  );
}
