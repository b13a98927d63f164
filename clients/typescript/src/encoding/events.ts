// A proof may end with any event, so all are read, also those that mean nothing to a wallet.

import * as P from "micro-packed";
import { Address, Amount, Count, Hash, Text, hashOf, list, option } from "./basics.js";
import type { Root } from "./headers.js";

const LEAF = 0;
const PARENT = 1;
const EVENT_KIND = 6;

const Transfer = P.struct({
  transaction: Hash,
  output: P.U16LE,
  from: Address,
  to: Address,
  amount: Amount,
  memo: Text,
});
export type Transfer = P.UnwrapCoder<typeof Transfer>;

const packet = { peer: P.U32LE, sequence: P.U64LE };
const Crossing = P.struct({ transfer: Transfer, peer: P.U32LE });
const Stake = P.tuple([Address, Amount]);
const Delegation = P.tuple([Address, Address, Amount]);

const Lie = P.mappedTag(P.U8, {
  twoHeaders: [0, P.U64LE],
  aboveGrant: [1, P.U64LE],
  neverSent: [2, P.tuple([P.U64LE, P.U64LE])],
  anotherPacket: [3, P.U64LE],
  noSuchHold: [4, P.U64LE],
  unansweredCommit: [5, P.U64LE],
  tooMuchHeld: [6, P.bytes(0)],
  invalidLock: [7, P.U64LE],
});

export const Event = P.mappedTag(P.U8, {
  included: [0, P.struct({ transaction: Hash, sender: Address, nonce: Count, fee: Amount })],
  paid: [1, P.struct({ transfer: Transfer })],
  locked: [2, P.struct({ transfer: Transfer, ...packet, deadlineHeight: Count })],
  bounced: [3, Crossing],
  refunded: [4, P.struct({ transfer: Transfer, ...packet })],
  committed: [5, P.struct(packet)],
  delivered: [6, P.struct(packet)],
  prepared: [7, P.struct(packet)],
  dropped: [8, P.struct(packet)],
  credited: [9, Crossing],
  staked: [10, Stake],
  unbonded: [11, Stake],
  rewarded: [12, P.tuple([Address, Amount, P.U8])],
  slashed: [13, P.tuple([Address, P.U64LE, P.U64LE, Amount, Address, Amount, Amount, P.U64LE])],
  parameterChanged: [14, P.tuple([P.U8, P.U64LE])],
  restarted: [15, P.tuple([P.U32LE, P.U64LE, option(Hash), P.U64LE, option(Hash)])],
  restartAccepted: [16, P.tuple([P.U32LE, Hash])],
  overLimit: [17, Crossing],
  channelStopped: [18, P.struct({ peer: P.U32LE, lie: option(Lie) })],
  channelResumed: [19, P.U32LE],
  delegated: [20, Delegation],
  undelegated: [21, Delegation],
  redelegated: [22, P.tuple([Address, Address, Address, Amount])],
  rewardsClaimed: [23, Delegation],
  forfeited: [24, Delegation],
});
export type Event = P.UnwrapCoder<typeof Event>;

export const ProvenEvent = P.struct({ event: Event, index: P.U32LE, siblings: list(Hash) });
export type ProvenEvent = P.UnwrapCoder<typeof ProvenEvent>;

export function isEventOf(root: Root, { event, index, siblings }: ProvenEvent): boolean {
  let node = hashOf(LEAF, EVENT_KIND, Event.encode(event));
  let used = 0;
  for (let place = index, width = root.leaves; width > 1; place >>>= 1, width = Math.ceil(width / 2)) {
    const isRight = place % 2 === 1;
    if (!isRight && place + 1 >= width) continue;
    const sibling = siblings[used++];
    if (sibling === undefined) return false;
    const children = isRight ? [sibling, node] : [node, sibling];
    node = hashOf(PARENT, ...children.map((child) => Hash.encode(child)));
  }
  return index < root.leaves && used === siblings.length && node === root.hash;
}
