// One shard, live: its pace, blocks, validators and channels, and the node that tells of them.

import { diagnose } from "../data/diagnosis.js";
import { HERE } from "../data/network.js";
import { gapNotes, shardProblems } from "../data/problems.js";
import { blockTable } from "../parts/blocks.js";
import { channelCard } from "../parts/channels.js";
import { chart, legend, medianTime } from "../parts/chart.js";
import { count, nro, plural, sentence, sum } from "../parts/format.js";
import { problemCard } from "../parts/problems.js";
import { validatorCard, validatorLink, votingCount } from "../parts/validators.js";
import { badge, card, code, factList, heading, heldCard, note, pager, span, tile, tiles } from "../parts/widgets.js";
import { to } from "../routes.js";

/** @import { Network } from "../data/network.js" */
/** @import { Shard } from "../data/shard.js" */
/** @import { Sample, View } from "../data/types.js" */

const LISTED_BLOCKS = 8;

/**
 * @param {Network} network
 * @param {Shard} shard
 * @returns {Promise<View>}
 */
export async function shardView(network, shard) {
  const sample = await shard.sample();
  const { health, blocks, channels } = sample;
  const others = network.shards.filter((other) => other !== shard);
  const directions = others.flatMap((other) => [diagnose(shard, other), diagnose(other, shard)]);
  const listed = blocks.slice(0, LISTED_BLOCKS);
  const oldest = listed.at(-1)?.height ?? health.height + 1;
  const title = `Shard ${shard.id}`;
  const content = [
    heading(title, badge(shard.status)),
    problemCard([...shardProblems(shard), ...directions.flatMap(({ problems }) => problems)]),
    tiles(
      tile("Height", count(health.height), `round ${health.round}`),
      tile("Block time", medianTime(blocks), `median of ${plural(Math.max(blocks.length - 1, 0), "block")}`),
      tile("Voting", votingCount(shard), "validators in the set"),
      tile("Locked", nro(sum(channels.map(({ locked }) => locked))), "on the way to other shards"),
    ),
    card("Block times", chart(blocks), legend()),
    heldCard(
      "Latest blocks",
      await blockTable(listed.map((block) => ({ shard, block }))),
      pager("Pages of blocks", { "Older blocks": oldest > 1 && to.blocks(shard.id, oldest) }),
    ),
    validatorCard(shard),
    others.length > 0 && channelCard(directions),
    nodeCard(shard, sample),
  ];
  return { title, content };
}

/** @type {(shard: Shard, sample: Sample) => Element} */
function nodeCard(shard, { url, health }) {
  const facts = {
    URL: span(code(url), url === HERE && ", which serves this page"),
    Role: health.validator
      ? span("Validator ", validatorLink(shard, health.validator))
      : "Observer: it follows the chain, and does not vote",
    "Not signing": health.not_signing && sentence(health.not_signing),
    Peers: count(health.peers),
    "Protocol version": String(health.protocol_version),
    Genesis: code(health.genesis_hash),
  };
  return card("The node that answers", factList(facts), ...gapNotes(shard).map((text) => note(text)));
}
