// A transaction's fate, worked out from proven events alone.

import { shardOf } from "../address.js";
import type { Event, Transfer } from "../encoding/events.js";
import { type Action, leastFee, transactionId } from "../encoding/transactions.js";
import { falseProof } from "../error.js";
import type { PlacedEvent } from "./events.js";
import type { Genesis } from "./genesis.js";

/** From least to most advanced. */
const STATES = ["locked", "committed", "credited", "refunded"] as const;

export interface OutputStatus {
  to: string;
  amount: bigint;
  memo: string;
  /** From `committed` on it can no longer be refunded, and from `credited` on the recipient can spend it. */
  state: (typeof STATES)[number];
  /** The height at which a lock is refunded unless it has committed. */
  deadlineHeight?: number;
  /** The height of its commit or refund. */
  settledHeight?: number;
  reason?: "timeout" | "backlog" | "limit";
}

/** A transaction in a block. Every field is proven. */
export interface ProvenStatus {
  id: string;
  verified: true;
  /** That of its least advanced output, or `mixed` if they ended differently. With no outputs, `credited`. */
  state: OutputStatus["state"] | "mixed";
  sender: string;
  nonce: number;
  fee: bigint;
  height: number;
  timeMs: number;
  outputs: OutputStatus[];
}

/** Nothing is proven, which never means unpaid. `pending` and `expired` are a node's word. */
export interface UnprovenStatus {
  id: string;
  verified: false;
  state: "unknown" | "pending" | "expired";
}

export type Status = ProvenStatus | UnprovenStatus;

export function hasEnded({ state }: Status): boolean {
  return state === "credited" || state === "refunded" || state === "mixed";
}

/** Grows with each step of each output. */
export function progressOf(status: Status): number {
  if (!status.verified) return status.state === "unknown" ? 0 : 1;
  return status.outputs.reduce((total, output) => total + STATES.indexOf(output.state), 2);
}

/** `undefined` if the events lack the block that included it, or may leave out an output. */
export function readStatus(id: string, events: PlacedEvent[], genesis: Genesis): ProvenStatus | undefined {
  const start = events.find(({ event }) => event.TAG === "included" && event.data.transaction === id);
  if (start?.event.TAG !== "included") return undefined;
  const { sender, nonce, fee } = start.event.data;
  const { height, timeMs, eventsRoot, shard } = start.header;
  if (shardOf(sender, genesis.shards) !== shard) throw falseProof(`shard ${shard} cannot speak for ${sender}`);
  const outputs = readOutputs(id, events);
  const least = STATES.find((state) => outputs.some((output) => output.state === state)) ?? "credited";
  const state = least === "credited" && outputs.some((output) => output.state === "refunded") ? "mixed" : least;

  // The outputs follow the start with no gap. So if one is left out, the place after those shown holds one too.
  const end = start.index + 1 + outputs.length;
  const next = events.find(({ header, index }) => header.height === height && index === end);
  // Receipts of release 0.1.0 lack that event. There the outputs give the id again, or the fee pays for no more.
  const action: Action = { TAG: "pay", data: outputs.map(({ to, amount, memo }) => ({ to, amount, memo })) };
  const withOneMore = leastFee(genesis.parameters, action, 1) + genesis.parameters.fee_per_output;
  const isWhole =
    end === eventsRoot.leaves ||
    (next !== undefined && outputIn(next.event)?.transaction !== id) ||
    (genesis.startsAtVersion1 && fee < withOneMore) ||
    transactionId({ domain: genesis.domain(shard), sender, nonce, fee, action }) === id;
  return isWhole ? { id, verified: true, state, sender, nonce, fee, height, timeMs, outputs } : undefined;
}

/** The transfer of an event that follows an `included`. */
function outputIn({ TAG, data }: Event): Transfer | undefined {
  return TAG === "paid" || TAG === "locked" || TAG === "bounced" || TAG === "overLimit" ? data.transfer : undefined;
}

function readOutputs(id: string, events: PlacedEvent[]): OutputStatus[] {
  const outputs: OutputStatus[] = [];
  const byPacket = new Map<string, OutputStatus[]>();
  for (const { header, event } of events) {
    const { TAG, data } = event;
    const [transfer, settledHeight] = [outputIn(event), header.height];
    if (transfer?.transaction === id) {
      const output = { to: transfer.to, amount: transfer.amount, memo: transfer.memo };
      if (TAG === "locked") {
        const [packet, deadlineHeight] = [`${data.peer}-${data.sequence}`, data.deadlineHeight];
        const locked: OutputStatus = { ...output, state: "locked", deadlineHeight };
        byPacket.set(packet, [...(byPacket.get(packet) ?? []), locked]);
        outputs.push(locked);
      } else if (TAG === "paid") {
        outputs.push({ ...output, state: "credited", settledHeight });
      } else {
        outputs.push({ ...output, state: "refunded", settledHeight, reason: TAG === "bounced" ? "backlog" : "limit" });
      }
    } else if (TAG === "committed" || TAG === "delivered" || TAG === "refunded") {
      // A verdict covers all the locks of its packet.
      const packet = `${data.peer}-${data.sequence}`;
      const changes = {
        committed: { state: "committed", settledHeight },
        delivered: { state: "credited" },
        refunded: { state: "refunded", settledHeight, reason: "timeout" },
      } satisfies Record<string, Partial<OutputStatus>>;
      byPacket.get(packet)?.forEach((output) => Object.assign(output, changes[TAG]));
      if (TAG !== "committed") byPacket.delete(packet);
    }
  }
  return outputs;
}
