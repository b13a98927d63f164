import { type Event, isEventOf } from "../encoding/events.js";
import { type Header, headerHash } from "../encoding/headers.js";
import type { EventProof } from "../encoding/receipts.js";
import { falseProof } from "../error.js";
import type { SetHistory } from "./sets.js";

/** An event that is proven to be at this place in a decided block. */
export interface PlacedEvent {
  header: Header;
  index: number;
  event: Event;
}

/** The events of the proofs, each once and in the chain's order. */
export function verifyEvents(proofs: EventProof[], sets: SetHistory): PlacedEvent[] {
  const placed = new Map<string, PlacedEvent>();
  for (const { certified, blocks, ancestors } of proofs) {
    sets.verify(certified);
    checkDescent(certified.header, ancestors);
    for (const { height, events } of blocks) {
      const depth = certified.header.height - height;
      const header = depth === 0 ? certified.header : ancestors[depth - 1];
      // A set's word counts only for its own heights, also by way of a later header.
      const { number, hash } = certified.header.set;
      if (header?.set.hash !== hash || header.set.number !== number) {
        throw falseProof(`no certificate leads to block ${height}`);
      }
      sets.checkOffice(header);
      for (const proven of events) {
        if (!isEventOf(header.eventsRoot, proven)) throw falseProof(`an event is not one of block ${height}`);
        placed.set(`${height}-${proven.index}`, { header, index: proven.index, event: proven.event });
      }
    }
  }
  return [...placed.values()].sort((a, b) => a.header.height - b.header.height || a.index - b.index);
}

export function checkDescent(top: Header, ancestors: Header[]): void {
  let child = top;
  for (const parent of ancestors) {
    if (child.parent !== headerHash(parent) || child.height !== parent.height + 1) {
      throw falseProof(`the header below block ${child.height} is not its parent`);
    }
    child = parent;
  }
}
