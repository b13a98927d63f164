// One block: its transactions, and the transfers between shards that it ended.

import { count, nro, plural } from "../parts/format.js";
import { kindOf, totalOf } from "../parts/kinds.js";
import { table } from "../parts/table.js";
import { validatorLink } from "../parts/validators.js";
import {
  accountLink,
  badge,
  card,
  code,
  countedPager,
  factList,
  heading,
  PAGE_ROWS,
  pager,
  shardLink,
  time,
  transactionLink,
  userText,
} from "../parts/widgets.js";
import { to, whole } from "../routes.js";

/** @import { Shard } from "../data/shard.js" */
/** @import { Block, BlockTransfers, Transaction, Transfer, View } from "../data/types.js" */
/** @import { Column } from "../parts/table.js" */

/** @type {Column<{id: string, known?: Transaction}>[]} */
const TRANSACTION_COLUMNS = [
  { name: "Transaction", cell: ({ id }) => transactionLink(id) },
  { name: "Kind", cell: ({ known }) => known && kindOf(known) },
  { name: "Sender", cell: ({ known }) => known && accountLink(known.sender) },
  { name: "Amount", cell: ({ known }) => known && totalOf(known), style: "number" },
];

/** @type {Column<Transfer>[]} */
const TRANSFER_COLUMNS = [
  { name: "Transaction", cell: ({ transaction_id }) => transactionLink(transaction_id) },
  { name: "State", cell: ({ state }) => badge(state) },
  { name: "From", cell: ({ from }) => accountLink(from) },
  { name: "To", cell: ({ to }) => accountLink(to) },
  { name: "Amount", cell: ({ amount }) => nro(amount), style: "number" },
  { name: "Memo", cell: ({ memo }) => memo && userText(memo), style: "wide" },
];

/**
 * @param {Shard} shard
 * @param {number} height
 * @param {URLSearchParams} query how many `transactions` and `transfers` to skip
 * @returns {Promise<View>}
 */
export async function blockView(shard, height, query) {
  const skip = { transactions: whole(query, "transactions"), transfers: whole(query, "transfers") };
  /** @type {[Block, BlockTransfers]} */
  const [block, { credited, refunded, transfers }] = await Promise.all([
    shard.ask(`blocks/${height}`),
    shard.ask(`blocks/${height}/transfers?skip=${skip.transfers}&limit=${PAGE_ROWS}`),
  ]);
  const ids = (block.transactions ?? []).slice(skip.transactions, skip.transactions + PAGE_ROWS);
  const transactions = await Promise.all(ids.map((id) => describe(shard, id)));
  /** @type {(list: keyof typeof skip, total: number) => Element | false} */
  const pages = (list, total) =>
    countedPager(`Pages of ${list}`, skip[list], total, (at) => to.block(shard.id, height, { ...skip, [list]: at }));

  const held = [
    block.tx_count > 0 && plural(block.tx_count, "transaction"),
    credited > 0 && `${plural(credited, "transfer")} credited from other shards`,
    refunded > 0 && `${plural(refunded, "transfer")} refunded at the deadline`,
  ];
  const facts = {
    Time: time(block.time_ms),
    Holds: held.filter(Boolean).join(", ") || "No transaction or transfer",
    Proposer: validatorLink(shard, block.proposer),
    Round: String(block.round),
    Hash: code(block.hash),
    "State root": code(block.state_root),
    "Transaction root": code(block.tx_root),
  };
  const neighbours = {
    "Previous block": height > 1 && to.block(shard.id, height - 1),
    "Next block": to.block(shard.id, height + 1),
    "All blocks": to.blocks(shard.id, height + 1),
  };
  const content = [
    heading(`Block ${count(height)}`, shardLink(shard.id)),
    card("Block", factList(facts), pager("Other blocks", neighbours)),
    block.tx_count > 0 &&
      card(
        "Transactions",
        table(transactions, ({ id }) => id, TRANSACTION_COLUMNS, "None is this far."),
        pages("transactions", block.tx_count),
      ),
    credited + refunded > 0 &&
      card(
        "Transfers between shards",
        table(transfers, (_, index) => index, TRANSFER_COLUMNS, "None is this far."),
        pages("transfers", credited + refunded),
      ),
  ];
  return {
    title: `Block ${count(height)} of shard ${shard.id}`,
    content,
    isFinal: !shard.now?.health.stepped && transactions.every(({ known }) => known),
  };
}

/**
 * A node with a gap can list a transaction whose end it does not know.
 * @type {(shard: Shard, id: string) => Promise<{id: string, known?: Transaction}>}
 */
const describe = (shard, id) =>
  shard.ask(`transactions/${id}`).then(
    (known) => ({ id, known }),
    () => ({ id }),
  );
