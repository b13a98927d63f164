import * as P from "micro-packed";
import { Count, Domain, Hash, list } from "./basics.js";
import { ProvenEvent } from "./events.js";
import { CertifiedHeader, Header, SetChange } from "./headers.js";

/** Events by height, and every header from below the certified one down to the first of those heights. */
export const EventProof = P.struct({
  certified: CertifiedHeader,
  blocks: list(P.struct({ height: Count, events: list(ProvenEvent) })),
  ancestors: list(Header),
});
export type EventProof = P.UnwrapCoder<typeof EventProof>;

const plain = {
  domain: Domain,
  id: Hash,
  setChanges: list(SetChange),
  blocks: list(P.struct({ certified: CertifiedHeader, events: list(ProvenEvent) })),
};

/** Format 1, in which each block has its own certificate. */
export const PlainReceipt = P.struct(plain);
/** Format 2. */
export const LinkedReceipt = P.struct({ ...plain, linked: list(EventProof) });
