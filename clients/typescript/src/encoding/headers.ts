import * as P from "micro-packed";
import { Address, Amount, Count, Domain, Hash, PublicKey, Signature, hashOf, list, option, tagged } from "./basics.js";

const PRECOMMIT = 1;

export const Root = P.struct({ hash: Hash, leaves: P.U32LE });
export type Root = P.UnwrapCoder<typeof Root>;

const SetId = P.struct({ number: Count, hash: Hash });

export const Header = P.struct({
  shard: P.U32LE,
  height: Count,
  round: P.U32LE,
  proposer: Address,
  timeMs: Count,
  parent: Hash,
  txRoot: Root,
  prevStateRoot: Hash,
  outboxRoot: Root,
  eventsRoot: Root,
  set: SetId,
  nextSet: SetId,
});
export type Header = P.UnwrapCoder<typeof Header>;

export const CertifiedHeader = P.struct({
  header: Header,
  round: P.U32LE,
  signatures: list(P.struct({ signer: Address, signature: Signature })),
});
export type CertifiedHeader = P.UnwrapCoder<typeof CertifiedHeader>;

export const ValidatorSet = P.struct({
  number: Count,
  roundRobin: P.bool,
  members: list(P.struct({ address: Address, key: PublicKey, power: Amount })),
});
export type ValidatorSet = P.UnwrapCoder<typeof ValidatorSet>;

export const SetChange = P.struct({ certified: CertifiedHeader, next: ValidatorSet });
export type SetChange = P.UnwrapCoder<typeof SetChange>;

const Vote = P.struct({ domain: Domain, height: Count, round: P.U32LE, kind: P.U8, block: option(Hash) });

export function headerHash(header: Header): string {
  return hashOf(tagged("neuro-header|", Header.encode(header)));
}

export function setHash(set: ValidatorSet): string {
  return hashOf(tagged("neuro-set|", ValidatorSet.encode(set)));
}

/** What each signature of a certificate covers. */
export function precommitBytes(domain: Domain, header: Header, round: number): Uint8Array {
  const vote = { domain, height: header.height, round, kind: PRECOMMIT, block: headerHash(header) };
  return tagged("neuro-vote|", Vote.encode(vote));
}
