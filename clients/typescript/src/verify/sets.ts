// The validator sets that one shard has had, followed from the genesis. Any node may extend them, and none can bend them.

import { sum } from "../amount.js";
import { hashOf, isSignedBy } from "../encoding/basics.js";
import {
  CertifiedHeader,
  type Header,
  type SetChange,
  type ValidatorSet,
  headerHash,
  precommitBytes,
  setHash,
} from "../encoding/headers.js";
import { NeuroChainError, falseProof } from "../error.js";
import { type Genesis, supersedes, vouchesFor } from "./genesis.js";

const REMEMBERED_CERTIFICATES = 1_024;

export class SetHistory {
  /** Change `n` retires set `n`. */
  readonly changes: SetChange[] = [];
  readonly #sets: { set: ValidatorSet; hash: string }[];
  readonly #restarts: Header[];
  /** Following a transfer meets the same certificates again and again. */
  readonly #verified = new Set<string>();

  constructor(
    readonly genesis: Genesis,
    readonly shard: number,
  ) {
    const set = genesis.firstSet(shard);
    this.#sets = [{ set, hash: setHash(set) }];
    this.#restarts = genesis.restarts.filter((restart) => restart.shard === shard);
  }

  /** The number of the newest set known. */
  get newest(): number {
    return this.changes.length;
  }

  /** Extends the history by one set. A change that was already followed is skipped. */
  follow(change: SetChange): void {
    const { certified, next } = change;
    const { set, nextSet } = certified.header;
    if (set.number < this.newest) return;
    const hash = setHash(next);
    if (nextSet.number !== set.number + 1 || next.number !== nextSet.number || hash !== nextSet.hash) {
      throw falseProof("the validator set is not the one that the header hands over to");
    }
    this.verify(certified);
    this.changes.push(change);
    this.#sets.push({ set: next, hash });
  }

  /** Checks a header of any height against the set that it names. */
  verify(certified: CertifiedHeader): void {
    const { header, signatures } = certified;
    const known = this.#sets[header.set.number];
    if (header.shard !== this.shard) throw falseProof(`the header is of shard ${header.shard}, not ${this.shard}`);
    if (!known) throw falseProof(`the changes that lead to validator set ${header.set.number} are missing`);
    if (known.hash !== header.set.hash) throw falseProof("the header names another validator set than the trusted one");
    this.checkOffice(header);
    const restart = this.#restarts.find((restart) => supersedes(restart, header));
    if (restart) throw falseProof(`the header is from a history that the restart at height ${restart.height} replaced`);
    if (signatures.length > 0) return this.#checkCertificate(certified, known.set);
    if (!this.#restarts.some((restart) => vouchesFor(restart, header))) {
      const claim = `shard ${this.shard} claims a restart at or just after height ${header.height}`;
      throw new NeuroChainError("unknown_restart", `${claim}: if you trust it, list it in \`restarts\``);
    }
  }

  /** A retired set has nothing at stake, so its word counts only for the heights that were its own. */
  checkOffice(header: Header): void {
    const { height, set } = header;
    const [before, last] = [set.number - 1, set.number].map((number) => this.changes[number]?.certified.header);
    const hasBegun = !before || before.height < height;
    const hasEnded = last && last.height <= height && headerHash(last) !== headerHash(header);
    if (!hasBegun || hasEnded) throw falseProof(`validator set ${set.number} was not in office at height ${height}`);
  }

  #checkCertificate(certified: CertifiedHeader, { members }: ValidatorSet): void {
    const fingerprint = hashOf(CertifiedHeader.encode(certified));
    if (this.#verified.has(fingerprint)) return;
    const unused = new Map(members.map((member) => [member.address, member]));
    const votes = certified.signatures.map(({ signer, signature }) => {
      const member = unused.get(signer);
      if (!member) throw falseProof(`the certificate counts ${signer} twice, or though it is not in the set`);
      unused.delete(signer);
      return { ...member, signature };
    });
    if (3n * sum(votes.map(({ power }) => power)) <= 2n * sum(members.map(({ power }) => power))) {
      throw falseProof("the certificate has no quorum");
    }
    const precommit = precommitBytes(this.genesis.domain(this.shard), certified.header, certified.round);
    const forged = votes.find(({ key, signature }) => !isSignedBy(key, precommit, signature));
    if (forged) throw falseProof(`the signature of ${forged.address} is not its precommit for this block`);
    if (this.#verified.size >= REMEMBERED_CERTIFICATES) this.#verified.clear();
    this.#verified.add(fingerprint);
  }
}
