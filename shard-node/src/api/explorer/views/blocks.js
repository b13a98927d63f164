// A shard's blocks, a page at a time.

import { gapNotes } from "../data/problems.js";
import { blockTable } from "../parts/blocks.js";
import { count } from "../parts/format.js";
import { heading, heldCard, note, PAGE_ROWS, pager, shardLink } from "../parts/widgets.js";
import { to } from "../routes.js";

/** @import { Shard } from "../data/shard.js" */
/** @import { Block, View } from "../data/types.js" */

/**
 * @param {Shard} shard
 * @param {number} before 0 for the newest
 * @returns {Promise<View>}
 */
export async function blocksView(shard, before) {
  const { health } = await shard.sample();
  const end = Math.min(before || Infinity, health.height + 1);
  /** @type {{blocks: Block[]}} */
  const { blocks } = await shard.ask(`blocks?limit=${PAGE_ROWS}&before=${end}`);
  const oldest = blocks.at(-1)?.height ?? end;
  const gap = health.gaps?.find(({ first, last }) => first < oldest && oldest - 1 <= last);
  const next = gap?.first ?? oldest;
  const links = {
    Newest: before > 0 && to.blocks(shard.id),
    Newer: end <= health.height && to.blocks(shard.id, end + PAGE_ROWS),
    Older: next > 1 && to.blocks(shard.id, next),
  };
  const rows = blocks.map((block) => ({ shard, block }));
  const content = [
    heading("Blocks", shardLink(shard.id)),
    heldCard(
      before ? `Before block ${count(before)}` : "Latest blocks",
      await blockTable(rows, { whenEmpty: "This node has none of them." }),
      ...(gap ? gapNotes(shard).map((text) => note(text)) : []),
      pager("Pages of blocks", links),
    ),
  ];
  return { title: `Blocks of shard ${shard.id}${before ? ` before ${count(before)}` : ""}`, content };
}
