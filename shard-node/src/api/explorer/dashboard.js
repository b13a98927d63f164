// The live view of the shard: its pace, blocks, validators and channels.

import * as api from "./api.js";
import { html, svg } from "./dom.js";
import { badge, blockLink, card, count, duration, note, nro, shortLink, table } from "./widgets.js";

/** @import { Block, Channel, Health, Validator } from "./api.js" */

const CHARTED_BLOCKS = 60;
const MIN_CHART_SLOTS = 20;
const LISTED_BLOCKS = 8;

/** @param {Health} health */
export async function dashboard(health) {
  const [{ blocks }, { validators }, { channels }] = await Promise.all([
    api.blocks(CHARTED_BLOCKS + 1),
    api.validators(),
    api.channels(),
  ]);
  const timed = blocks.flatMap((block, index) => {
    const parent = blocks[index + 1];
    return parent ? [{ block, ms: block.time_ms - parent.time_ms }] : [];
  });
  const median = timed.map(({ ms }) => ms).sort((a, b) => a - b)[Math.floor(timed.length / 2)];
  const locked = channels.reduce((sum, channel) => sum + BigInt(channel.locked), 0n);
  const tiles = [
    tile("Height", count(health.height), `round ${health.round}`),
    tile("Block time", median === undefined ? "–" : duration(median), `median of ${timed.length} blocks`),
    tile("Validators", count(health.validator_count), `peers of this node: ${health.peers}`),
    tile("Locked", nro(locked), "on the way to other shards"),
  ];
  return [
    html("div", { class: "tiles" }, ...tiles),
    card("Block times", chart(timed)),
    html("div", { class: "pair" }, blockCard(blocks.slice(0, LISTED_BLOCKS)), validatorCard(validators)),
    channelCard(channels, health),
  ];
}

/** @type {(name: string, value: string, detail: string) => Element} */
const tile = (name, value, detail) => card(name, html("p", { class: "figure" }, value), note(detail));

/** @param {{block: Block, ms: number}[]} timed newest first */
function chart(timed) {
  if (timed.length === 0) return note("It takes two blocks to have a block time.");
  const longest = Math.max(...timed.map(({ ms }) => ms), 1);
  const slot = 100 / Math.max(timed.length, MIN_CHART_SLOTS);
  const bars = timed.map(({ block, ms }, index) => {
    const height = Math.max((100 * ms) / longest, 3);
    const shape = { x: `${100 - slot * (index + 0.85)}%`, y: `${100 - height}%`, width: `${slot * 0.7}%` };
    const kind = block.round > 0 ? "late" : block.tx_count > 0 ? "filled" : "empty";
    const title = svg("title", {}, `Block ${count(block.height)}: ${duration(ms)}, transactions: ${block.tx_count}`);
    return svg("rect", { ...shape, height: `${height}%`, rx: 2, class: kind }, title);
  });
  const keys = { filled: "with transactions", empty: "without", late: "after a failed round" };
  const legend = Object.entries(keys).map(([kind, label]) => html("span", { class: `key ${kind}` }, label));
  return html(
    "div",
    {},
    svg("svg", { class: "chart", role: "img", "aria-label": "Time that each recent block took" }, ...bars),
    html("p", { class: "note legend" }, html("span", {}, `Longest: ${duration(longest)}`), ...legend),
  );
}

/** @param {Block[]} blocks */
function blockCard(blocks) {
  /** @type {Record<string, (block: Block) => Element | string>} */
  const columns = {
    Height: (block) => blockLink(block.height),
    Time: (block) => new Date(block.time_ms).toLocaleTimeString("en-GB"),
    Proposer: (block) => shortLink(block.proposer),
    Txs: (block) => count(block.tx_count),
  };
  return card("Recent blocks", table(blocks, columns, "No block has been decided yet."));
}

/** @param {Validator[]} validators */
function validatorCard(validators) {
  /** @type {(validator: Validator) => bigint} */
  const total = ({ stake, delegated }) => BigInt(stake) + BigInt(delegated);
  /** @type {Record<string, (validator: Validator) => Element | string>} */
  const columns = {
    Validator: (validator) => shortLink(validator.address),
    Standing: ({ active, jailed_until }) =>
      jailed_until ? badge("jailed", `jailed until ${count(jailed_until)}`) : badge(active ? "active" : "inactive"),
    Stake: (validator) => nro(total(validator)),
    "Trust score": ({ trust_score }) =>
      html("span", {}, html("meter", { value: trust_score, low: 0.5, high: 0.8, optimum: 1 }), trust_score.toFixed(2)),
  };
  const byStake = validators.toSorted((a, b) => Number(total(b) - total(a)));
  return card("Validator set", table(byStake, columns, "No validator is registered."));
}

/**
 * @param {Channel[]} channels
 * @param {Health} health
 */
function channelCard(channels, health) {
  /** @type {Record<string, (channel: Channel) => Element | string>} */
  const columns = {
    Peer: (channel) => `Shard ${channel.peer}`,
    State: (channel) => badge(channel.state),
    Limit: ({ limit }) => (limit ? nro(limit) : "–"),
    Available: ({ available }) => (available ? nro(available) : "–"),
    "Packets out": (channel) => count(channel.outstanding_packets),
    Locked: (channel) => nro(channel.locked),
    "Oldest lock": ({ oldest_lock_height }) => (oldest_lock_height ? `block ${count(oldest_lock_height)}` : "–"),
    Sent: (channel) => nro(channel.committed_total),
    Received: (channel) => nro(channel.credited_total),
    Refunded: (channel) => nro(channel.refunded_total),
  };
  const lies = channels.flatMap(({ peer, freeze_cause }) =>
    freeze_cause ? [note(`Frozen on this proof against shard ${peer}: ${freeze_cause}.`)] : [],
  );
  return card("Channels", table(channels, columns, `Shard ${health.shard} is this network's only shard.`), ...lies);
}
