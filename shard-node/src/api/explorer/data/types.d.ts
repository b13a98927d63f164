// The parts of the node's answers that the page reads. An amount is a decimal string of uNRO.

import type { Child } from "../parts/dom.js";

export interface Directory {
  network: string;
  genesis_hash: string;
  /** Of the node that serves the page. */
  shard: number;
  /** The HTTP endpoints of each shard. */
  shards: string[][];
}

export interface Health {
  status: string;
  reason?: string;
  genesis_hash: string;
  protocol_version: number;
  shard: number;
  height: number;
  round: number;
  peers: number;
  validator: string | null;
  not_signing?: string;
  awaiting_check: number[];
  gaps?: Gap[];
  /** A stepped devnet, whose chain can be reverted. */
  stepped?: boolean;
}

export interface Gap {
  first: number;
  last: number;
}

export interface Block {
  height: number;
  round: number;
  time_ms: number;
  hash: string;
  proposer: string;
  tx_count: number;
  event_count: number;
  tx_root: string;
  state_root: string;
  transactions?: string[];
}

export interface BlockTransfers {
  credited: number;
  refunded: number;
  transfers: Transfer[];
}

export interface Transfer {
  state: string;
  transaction_id: string;
  from: string;
  to: string;
  amount: string;
  memo: string;
}

export interface Validator {
  address: string;
  name: string;
  stake: string;
  delegated: string;
  delegators: number;
  commission_bps: number;
  unbonding: string;
  active: boolean;
  voting: boolean;
  blocks_missed: number;
  jailed_until: number | null;
  trust_score: number;
  blocks_proposed: number;
  standing: string;
}

export interface Channel {
  peer: number;
  outstanding_packets: number;
  sent: number;
  received: number;
  withheld: number;
  locked: string;
  committed_total: string;
  credited_total: string;
  refunded_total: string;
  state: string;
  stopped_height: number | null;
  freeze_cause: string | null;
  limit: string | null;
  available: string | null;
  incoming_limit: string | null;
  incoming_available: string | null;
  grant: string;
  granted: string;
  generation: number;
  awaits_restatement: boolean;
  votes: { pause: string; pause_needed: string; resume: string; resume_needed: string };
}

export interface Restart {
  shard: number;
  height: number;
  hash: string;
}

export interface Account {
  address: string;
  balance: string;
  nonce: number;
  locked: string;
  incoming: string;
  threshold: number;
  keys: string[];
}

export interface Delegation {
  validator: string;
  stake: string;
  rewards: string;
  departures: { amount: string; moved_to: string | null }[];
}

export interface History {
  events: BalanceChange[];
  cursor: string;
  more: boolean;
}

export interface BalanceChange {
  id: string;
  height: number;
  time_ms: number | null;
  kind: string;
  change: string;
  counterparty: string | null;
  transaction_id: string | null;
  memo: string;
}

export interface Output {
  to: string;
  amount: string;
  memo?: string;
  state: string;
  deadline_height: number | null;
  settled_height: number | null;
  reason: string | null;
}

export interface Transaction {
  id: string;
  state: string;
  kind: string | null;
  sender: string;
  nonce: number | null;
  height: number | null;
  time_ms: number | null;
  fee: string | null;
  amount?: string | null;
  outputs: Output[];
}

/** One look at a shard, through one of its nodes. */
export interface Sample {
  /** The node's URL, which ends in a slash. */
  url: string;
  /** When the page first saw this height, by its own clock. */
  seenAt: number;
  health: Health;
  channels: Channel[];
  restarts: Restart[];
  validators: Validator[];
  /** Newest first. */
  blocks: Block[];
}

/** What is wrong, in the words of `neurochain status`. Backticks mark a command. */
export interface Problem {
  subject: string;
  cause: string;
  nextStep: string;
}

export interface View {
  title: string;
  content: Child[];
  /** Nothing in it can change, so it is not asked for again. */
  isFinal?: boolean;
}
