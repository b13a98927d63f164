// Two conflicting votes under a devnet validator's key, laid out as docs/encoding.md says.

import { createHash } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { ml_dsa65 } from "@noble/post-quantum/ml-dsa.js";

/** @import { Devnet, NodeEntry } from "./devnet.js" */

/** @param {string} path */
const readKey = async (path) => ml_dsa65.keygen(Buffer.from(JSON.parse(await readFile(path, "utf8")).seed, "hex"));

/** @type {(value: number, bytes: number) => Buffer} */
const littleEndian = (value, bytes) => Buffer.from(value.toString(16).padStart(2 * bytes, "0"), "hex").reverse();

/**
 * @param {Devnet} devnet
 * @param {NodeEntry} offender
 * @returns {Promise<string>} the file, for `validator report`
 */
export async function writeEvidence(devnet, offender) {
  const { genesis_hash, shard, height } = await devnet.get(offender, "health");
  const [key, owner] = await Promise.all([
    readKey(join(offender.home, "keys/consensus.key")),
    readKey(offender.owner_key),
  ]);
  const signer = Buffer.concat([createHash("sha3-256").update(owner.publicKey).digest(), Buffer.of(1)]);
  const prevote = (/** @type {number} */ fill) => {
    const place = [littleEndian(shard, 4), littleEndian(height, 8), littleEndian(0, 4)];
    const vote = Buffer.concat([Buffer.from(genesis_hash, "hex"), ...place, Buffer.of(0, 1), Buffer.alloc(32, fill)]);
    const signature = ml_dsa65.sign(Buffer.concat([Buffer.from("neuro-vote|"), vote]), key.secretKey);
    return Buffer.concat([vote, signer, littleEndian(signature.length, 4), signature]);
  };
  const path = join(devnet.dir, "evidence.hex");
  await writeFile(path, Buffer.concat([key.publicKey, prevote(1), prevote(2)]).toString("hex"));
  return path;
}
