import { hex } from "@scure/base";
import { addressOfKey } from "../address.js";
import { isSignedBy } from "../encoding/basics.js";
import {
  Intent,
  type KeySignature,
  type Output,
  Transaction,
  outputsOf,
  signingBytes,
  transactionId,
} from "../encoding/transactions.js";
import { badInput } from "../error.js";
import { Json, jsonFile } from "../json.js";
import type { Signer } from "../key.js";
import { signWith } from "./signing.js";

const FORMAT = 2;

/** All that a transaction would do, for a signer to read first. */
export interface Summary {
  id: string;
  genesisHash: string;
  sender: string;
  nonce: number;
  fee: bigint;
  lastValidHeight: bigint | undefined;
  outputs: Output[];
  /** Present if it gives the account other keys. */
  newKeys?: { threshold: number; keys: string[] };
}

/** A transaction that goes from one signer to the next, as a file of `wallet send --sign-to` does. */
export class SignedFile implements Transaction {
  readonly signatures: KeySignature[] = [];

  constructor(readonly intent: Intent) {}

  /** Takes a file with one payment or one change of keys, and checks its signatures. */
  static parse(file: string | object): SignedFile {
    const json = Json.ofFile(file, "the signed file", FORMAT);
    const { intent, signatures } = readTransaction(json);
    const parsed = new SignedFile(intent);
    for (const signed of signatures) {
      if (!isSignedBy(signed.publicKey, signingBytes(intent), signed.signature)) {
        throw json.refuse(`is damaged: the signature of ${addressOfKey(signed.publicKey)} is not for what it holds`);
      }
      parsed.#add(signed);
    }
    return parsed;
  }

  /** The keys that have signed. Only the chain knows whether they are the account's. */
  get signers(): string[] {
    return this.signatures.map(({ publicKey }) => addressOfKey(publicKey));
  }

  summary(): Summary {
    const { domain, action, sender, nonce, fee, lastValidHeight } = this.intent;
    const [id, genesisHash, outputs] = [transactionId(this.intent), domain.genesisHash, outputsOf(action)];
    const summary = { id, genesisHash, sender, nonce, fee, lastValidHeight, outputs };
    if (action.TAG === "pay") return summary;
    const keys = action.data.proofs.map(({ publicKey }) => addressOfKey(publicKey));
    return { ...summary, newKeys: { threshold: action.data.threshold, keys } };
  }

  /** Needs no node. */
  async sign(signer: Signer): Promise<this> {
    this.#add(await signWith(signer, signingBytes(this.intent)));
    return this;
  }

  toString(): string {
    if (this.signatures.length === 0) throw badInput("sign it before you pass it on");
    const signers = this.signatures.map(({ publicKey, signature }) => ({
      public_key: hex.encode(publicKey),
      signatures: [hex.encode(signature)],
    }));
    return jsonFile({ format: FORMAT, intents: [hex.encode(Intent.encode(this.intent))], signers });
  }

  #add(signed: KeySignature): void {
    if (!this.signers.includes(addressOfKey(signed.publicKey))) this.signatures.push(signed);
  }
}

function readTransaction(json: Json): Transaction {
  const bytes = <T>(field: Json, coder: { decode(bytes: Uint8Array): T }) => {
    const value = field.hex();
    try {
      return coder.decode(value);
    } catch {
      throw json.refuse("is damaged, or holds neither a payment nor a change of keys");
    }
  };
  const only = (field: Json) => {
    const [first, ...rest] = field.list();
    if (!first || rest.length > 0) throw json.refuse("does not hold exactly one transaction: use `neurochain wallet`");
    return first;
  };
  if (json.get("format").count() < FORMAT) return bytes(json.get("transaction"), Transaction);
  const read = (signer: Json) => ({
    publicKey: signer.get("public_key").hex(),
    signature: only(signer.get("signatures")).hex(),
  });
  return { intent: bytes(only(json.get("intents")), Intent), signatures: json.get("signers").list().map(read) };
}
