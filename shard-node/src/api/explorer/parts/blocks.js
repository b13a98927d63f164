// A list of blocks, of one shard or of several.

import { count } from "./format.js";
import { table } from "./table.js";
import { accountLink, blockLink, shardLink, time } from "./widgets.js";

/** @import { Shard } from "../data/shard.js" */
/** @import { Block } from "../data/types.js" */
/** @import { Column } from "./table.js" */

/** @typedef {{shard: Shard, block: Block, credits?: number}} Row */

/** @type {Column<Row>[]} */
const COLUMNS = [
  { name: "Block", cell: ({ shard, block }) => blockLink(shard.id, block.height), style: "short" },
  { name: "Shard", cell: ({ shard }) => shardLink(shard.id), style: "short" },
  { name: "Transactions", cell: ({ block }) => count(block.tx_count), style: "short" },
  { name: "Transfers in", cell: ({ credits }) => (credits === undefined ? "–" : count(credits)), style: "short" },
  { name: "Time", cell: ({ block }) => time(block.time_ms) },
  { name: "Proposer", cell: ({ block }) => accountLink(block.proposer) },
];

/**
 * @param {Row[]} rows
 * @param {{namesShard?: boolean, whenEmpty?: string}} options
 */
export async function blockTable(rows, { namesShard = false, whenEmpty = "No block has been decided yet." } = {}) {
  const counted = rows.map(async (row) => ({
    ...row,
    credits: await row.shard.credits(row.block).catch(() => undefined),
  }));
  const columns = COLUMNS.filter(({ name }) => namesShard || name !== "Shard");
  return table(await Promise.all(counted), ({ block }) => block.hash, columns, whenEmpty);
}
