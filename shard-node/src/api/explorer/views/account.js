// One account: what it holds, and every change to its balance.

import { Refusal } from "../data/api.js";
import { gapNotes } from "../data/problems.js";
import { html } from "../parts/dom.js";
import { count, nro, plural, shorten, sum } from "../parts/format.js";
import { table } from "../parts/table.js";
import { validatorFacts, validatorLink } from "../parts/validators.js";
import {
  accountLink,
  blockLink,
  card,
  code,
  factList,
  heading,
  heldCard,
  link,
  note,
  PAGE_ROWS,
  pager,
  shardLink,
  span,
  tile,
  tiles,
  time,
  userText,
} from "../parts/widgets.js";
import { to } from "../routes.js";

/** @import { Network } from "../data/network.js" */
/** @import { Shard } from "../data/shard.js" */
/** @import { Account, BalanceChange, Delegation, History, View } from "../data/types.js" */
/** @import { Column } from "../parts/table.js" */

/** Each kind's name, and the word before its counterparty. @type {Record<string, [string, string]>} */
const KINDS = {
  genesis: ["Genesis balance", ""],
  deposit: ["Received", "from"],
  payment: ["Paid", "to"],
  refund: ["Refund", "of a payment to"],
  fee: ["Fee", ""],
  reward: ["Reward", "from"],
  stake: ["Staked", "with"],
  unbonded: ["Unbonded", "from"],
};

/**
 * @param {Network} network
 * @param {string} address
 * @param {string | null} before the cursor of an older page
 * @returns {Promise<View>}
 */
export async function accountView(network, address, before) {
  const shard = network.shardOf(address);
  const path = `accounts/${address}`;
  if (shard.failure) await refuseIfMistyped(network.home, path);
  /** @type {[Account, History, {delegations: Delegation[], more: boolean}]} */
  const [account, history, { delegations, more }] = await Promise.all([
    shard.ask(path),
    historyPage(shard, path, before),
    shard.ask(`${path}/delegations`),
  ]);
  const validator = shard.now?.validators.find((validator) => validator.address === address);
  const links = {
    Newest: before !== null && to.account(address),
    Older: history.more && to.account(address, history.cursor),
  };
  const content = [
    heading("Account", shardLink(shard.id)),
    html("p", { class: "subject", "data-key": "subject" }, code(address)),
    tiles(
      tile("Balance", nro(account.balance), "spendable"),
      tile("Locked", nro(account.locked), "on its way out"),
      tile("Incoming", nro(account.incoming), "may still be refunded"),
      tile("Nonce", count(account.nonce), "transactions sent"),
    ),
    validator && validatorFacts(shard, validator),
    keyCard(account),
    delegations.length > 0 && delegationCard(shard, delegations, more),
    heldCard(
      "History",
      table(
        history.events,
        ({ id }) => id,
        historyColumns(shard),
        before ? "Nothing is older." : "Nothing is recorded for this account.",
      ),
      ...gapNotes(shard).map((text) => note(text, " What they did is missing here, and the balance includes it.")),
      pager("Pages of history", links),
    ),
  ];
  return { title: `Account ${shorten(address)}`, content };
}

/**
 * A typo changes an address's shard, and must not be blamed on that shard. Any node can tell.
 * @param {Shard} shard
 * @param {string} path
 */
async function refuseIfMistyped(shard, path) {
  await shard.ask(path).catch((error) => {
    if (error instanceof Refusal && error.code === "malformed") throw error;
  });
}

/**
 * A node ends a page at a gap in its records, and refuses one that begins there. That one begins below the gap.
 * @type {(shard: Shard, path: string, before: string | null) => Promise<History>}
 */
async function historyPage(shard, path, before) {
  const { height, gaps = [] } = (await shard.sample()).health;
  const newest = before === null ? height : Number(before) - 1;
  const start = gaps.find(({ first, last }) => first <= newest && newest <= last)?.first ?? before;
  return shard.ask(`${path}/history?limit=${PAGE_ROWS}${start === null ? "" : `&before=${encodeURIComponent(start)}`}`);
}

/** @type {(shard: Shard) => Column<BalanceChange>[]} */
const historyColumns = (shard) => [
  { name: "Event", cell: happening },
  { name: "Change", cell: ({ change }) => signed(change), style: "number" },
  { name: "Time", cell: ({ time_ms }) => (time_ms ? time(time_ms) : undefined) },
  { name: "Block", cell: ({ height }) => height > 0 && blockLink(shard.id, height) },
  { name: "Memo", cell: ({ memo }) => memo && userText(memo), style: "wide" },
];

/** @param {BalanceChange} event */
function happening({ kind, counterparty, transaction_id }) {
  const [name, relation] = KINDS[kind] ?? [kind, "with"];
  const what = transaction_id ? link(to.transaction(transaction_id), name) : name;
  return span(what, counterparty && ` ${relation} `, counterparty && accountLink(counterparty));
}

/** @param {string} change */
const signed = (change) => (change.startsWith("-") ? nro(change) : html("span", { class: "gain" }, `+${nro(change)}`));

/** @param {Account} account */
function keyCard({ address, keys, threshold }) {
  if (keys.length === 1 && keys[0] === address.replace(".node", "")) return undefined;
  const list = html("ul", {}, ...keys.map((key) => html("li", {}, code(key))));
  return card("Keys", factList({ "Must sign": `${threshold} of ${plural(keys.length, "key")}`, Keys: list }));
}

/** @type {(shard: Shard, delegations: Delegation[], more: boolean) => Element} */
function delegationCard(shard, delegations, more) {
  /** @type {(delegation: Delegation) => string} */
  const unbonding = ({ departures }) => nro(sum(departures.filter((it) => !it.moved_to).map((it) => it.amount)));
  /** @type {Column<Delegation>[]} */
  const columns = [
    { name: "Validator", cell: ({ validator }) => validatorLink(shard, validator) },
    { name: "Stake", cell: ({ stake }) => nro(stake), style: "number" },
    { name: "Rewards", cell: ({ rewards }) => nro(rewards), style: "number" },
    { name: "Unbonding", cell: unbonding, style: "number" },
  ];
  const rest = more && note(`These are the first ${count(delegations.length)}.`);
  return card(
    "Delegations",
    table(delegations, ({ validator }) => validator, columns, ""),
    rest,
  );
}
