// What a search finds: an account, a block or a transaction.

import * as api from "./api.js";
import { html } from "./dom.js";
import { timeline } from "./timeline.js";
import { badge, blockLink, card, code, count, factList, link, note, nro } from "./widgets.js";

/** @import { Account, Block, Health, Output, Transaction } from "./api.js" */

/**
 * @param {string} query
 * @param {Health} health
 */
export async function details(query, health) {
  const text = query.toLowerCase();
  try {
    if (/^(0x)?[0-9a-f]{64}$/.test(text)) return transactionCard(await api.transaction(text.slice(-64)), health.height);
    if (/^#?\d[\d,]*$/.test(text)) return blockCard(await api.block(text.replace(/\D/g, "")));
    if (text.startsWith("nro1")) return accountCard(await api.account(text));
    return notFound(query, "Search for an address (nro1…), a block height, or a transaction id of 64 hex digits.");
  } catch (error) {
    if (error instanceof api.Refusal)
      return notFound(query, `${error.message}. This node knows only shard ${health.shard}.`);
    throw error;
  }
}

/** @type {(query: string, reason: string) => Element} */
const notFound = (query, reason) => card("Not found", html("p", {}, code(query)), note(reason));

/** @param {Account} account */
function accountCard(account) {
  const facts = {
    Address: code(account.address),
    Shard: String(account.shard),
    Balance: html("strong", {}, nro(account.balance)),
    "Locked, outgoing": nro(account.locked),
    "Incoming, not final": nro(account.incoming),
    Nonce: count(account.nonce),
  };
  return card("Account", factList(facts));
}

/** @param {Block} block */
function blockCard(block) {
  const ids = (block.transactions ?? []).map((id) => html("div", {}, link(id)));
  const facts = {
    Hash: code(block.hash),
    Time: new Date(block.time_ms).toISOString(),
    Proposer: link(block.proposer),
    Round: String(block.round),
    ...(block.height > 1 && { Parent: blockLink(block.height - 1) }),
    "State root": code(block.state_root),
    "Transaction root": code(block.tx_root),
    Transactions: html("div", { class: "scroll" }, count(block.tx_count), ...ids),
  };
  return card(`Block ${count(block.height)}`, factList(facts));
}

/**
 * @param {Transaction} transaction
 * @param {number} height
 */
function transactionCard(transaction, height) {
  const facts = {
    Id: code(transaction.id),
    State: badge(transaction.state),
    Block: transaction.height === null ? "none" : blockLink(transaction.height),
    Fee: nro(transaction.fee),
  };
  const outputs = transaction.outputs.map((output) =>
    html("article", {}, ...payment(output), timeline(output, transaction.height, height)),
  );
  return card("Transaction", factList(facts), ...outputs);
}

/** @param {Output} output */
function payment(output) {
  const line = html("p", {}, html("strong", {}, nro(output.amount)), " to ", link(output.to), " ", badge(output.state));
  // `bdi` keeps a memo's changes of direction from reordering the text around it.
  const memo = html(
    "p",
    { class: "memo" },
    html("span", { class: "note" }, "Memo "),
    html("bdi", {}, output.memo ?? ""),
  );
  return output.memo ? [line, memo] : [line];
}
