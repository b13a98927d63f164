// One transaction, followed from its sender's shard to each recipient's.

import { diagnose } from "../data/diagnosis.js";
import { findTransaction } from "../data/transactions.js";
import { html } from "../parts/dom.js";
import { count, nro, plural, shorten, sum } from "../parts/format.js";
import { kindOf, totalOf } from "../parts/kinds.js";
import { problemCard } from "../parts/problems.js";
import { story } from "../parts/story.js";
import { table } from "../parts/table.js";
import { timeline } from "../parts/timeline.js";
import {
  accountLink,
  badge,
  blockLink,
  card,
  code,
  countedPager,
  factList,
  heading,
  note,
  PAGE_ROWS,
  shardLink,
  span,
  time,
  userText,
} from "../parts/widgets.js";
import { to } from "../routes.js";

/** @import { Network } from "../data/network.js" */
/** @import { Shard } from "../data/shard.js" */
/** @import { Found } from "../data/transactions.js" */
/** @import { Output, Transaction, View } from "../data/types.js" */
/** @import { Column } from "../parts/table.js" */

/** Outputs to one shard that have fared alike. @typedef {{destination: Shard, first: Output, outputs: Output[]}} Leg */

/**
 * @param {Network} network
 * @param {string} id
 * @param {number} skip outputs before the page that is shown
 * @returns {Promise<View>}
 */
export async function transactionView(network, id, skip) {
  const found = await findTransaction(network, id);
  const { source, sent, credits } = found;
  const told = sent ?? pieceTogether([...credits.values()]);
  const { outputs, sender } = told;
  const legs = legsOf(network, outputs);
  const troubled = legs.filter(({ destination, first }) => destination !== source && first.state !== "credited");
  const [only] = outputs.length === 1 ? outputs : [];
  const facts = {
    [outputs.length > 1 ? "Total" : "Amount"]: amountOf(told),
    Sender: party(network, sender),
    Recipient: only && party(network, only.to),
    Memo: only?.memo && userText(only.memo),
    Time: told.time_ms ? time(told.time_ms) : undefined,
    Block: told.height !== null && blockLink(source.id, told.height),
    Fee: told.fee && `${nro(told.fee)}${told.height === null ? ", not paid" : ""}`,
    Nonce: typeof told.nonce === "number" && count(told.nonce),
  };
  // Only coins are credited.
  const state = outputs.length === 0 && told.state === "credited" ? "done" : told.state;
  const content = [
    heading(kindOf(told), badge(state)),
    html("p", { class: "subject", "data-key": "subject" }, code(id)),
    card(
      "Transaction",
      factList(facts),
      !sent &&
        note(
          `Shard ${source.id}, which sent it, gives no record of it just now. This is what the recipients' shards have credited.`,
        ),
      outputs.length === 0 && state === "expired" && note("Its last valid height passed before any block included it."),
    ),
    legs.length > 0 && card("Progress", ...legs.map((leg) => progress(leg, found, legs.length > 1))),
    problemCard(troubled.flatMap(({ destination }) => diagnose(source, destination).problems)),
    outputs.length > 1 && outputCard(network, told, skip),
  ];
  return { title: `${kindOf(told)} ${shorten(id)}`, content };
}

/**
 * @param {Transaction[]} credits at least one
 * @returns {Transaction}
 */
function pieceTogether(credits) {
  const any = /** @type {Transaction} */ (credits[0]);
  return { ...any, height: null, time_ms: null, fee: null, nonce: null, outputs: credits.flatMap((it) => it.outputs) };
}

/** @param {Transaction} transaction */
function amountOf(transaction) {
  const [total, outputs] = [totalOf(transaction), transaction.outputs.length];
  return total && span(html("strong", {}, total), outputs > 1 && ` in ${plural(outputs, "output")}`);
}

/** @type {(network: Network, address: string) => Element} */
const party = (network, address) =>
  span(accountLink(address, address), " ", html("span", { class: "aside" }, `on shard ${network.shardOf(address).id}`));

/** @type {(network: Network, outputs: Output[]) => Leg[]} */
function legsOf(network, outputs) {
  /** @type {Map<string, Leg>} */
  const legs = new Map();
  for (const output of outputs) {
    const destination = network.shardOf(output.to);
    const key = `${destination.id} ${output.state} ${output.reason}`;
    const leg = legs.get(key) ?? { destination, first: output, outputs: [] };
    leg.outputs.push(output);
    legs.set(key, leg);
  }
  return [...legs.values()].sort((a, b) => a.destination.id - b.destination.id);
}

/** @type {(leg: Leg, found: Found, isOneOfSeveral: boolean) => Element} */
function progress({ destination, first, outputs }, { source, sent, credits }, isOneOfSeveral) {
  const height = source.now?.health.height ?? 0;
  const credit = first.state === "refunded" ? undefined : credits.get(destination);
  // The recipient's shard knows of its credit before the sender's does.
  const output = credit ? { ...first, state: "credited" } : first;
  const share = `: ${nro(sum(outputs.map(({ amount }) => amount)))} in ${plural(outputs.length, "output")}`;
  return html(
    "article",
    {},
    html(
      "h3",
      {},
      shardLink(source.id),
      destination !== source && span(" → ", shardLink(destination.id)),
      isOneOfSeveral && share,
      " ",
      badge(output.state),
    ),
    sent && timeline(output, sent.height, height),
    sent && html("p", {}, story(output, source.id, destination.id, height)),
    credit?.height && credit.time_ms
      ? note(
          "Credited in block ",
          blockLink(destination.id, credit.height),
          ` of shard ${destination.id}, at `,
          time(credit.time_ms),
          ".",
        )
      : undefined,
  );
}

/** @type {(network: Network, transaction: Transaction, skip: number) => Element} */
function outputCard(network, { id, outputs }, skip) {
  /** @type {Column<Output>[]} */
  const columns = [
    { name: "Recipient", cell: ({ to }) => accountLink(to) },
    { name: "Amount", cell: ({ amount }) => nro(amount), style: "number" },
    { name: "Shard", cell: ({ to }) => String(network.shardOf(to).id) },
    { name: "State", cell: ({ state }) => badge(state) },
    { name: "Memo", cell: ({ memo }) => memo && userText(memo), style: "wide" },
  ];
  return card(
    "Outputs",
    table(outputs.slice(skip, skip + PAGE_ROWS), (_, index) => index, columns, "None is this far."),
    countedPager("Pages of outputs", skip, outputs.length, (outputs) => to.transaction(id, { outputs })),
  );
}
