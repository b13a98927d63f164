// What needs files: the network file, key files and the journal.

import { readFile, stat } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { parse } from "smol-toml";
import { badInput, messageOf } from "../error.js";
import { Json } from "../json.js";
import { Key } from "../key.js";
import type { NetworkOptions } from "../network.js";
import { FileJournal } from "./journal.js";

export { FileJournal };

const SMALL_FILE_BYTES = 4 << 20;
/** Node holds no longer text. */
const LARGE_FILE_BYTES = 500 << 20;

/** Reads a network file, with its genesis and its restarts, for `Client.connect`. */
export async function readNetwork(path = process.env.NEUROCHAIN_NETWORK): Promise<NetworkOptions> {
  if (!path) throw badInput("name a network file, or set NEUROCHAIN_NETWORK");
  const file = new Json(await read(path, SMALL_FILE_BYTES, parse), path, "bad_input");
  const unknown = Object.keys(Object(file.value)).find(
    (key) => !["genesis", "restarts", "stepped", "shards"].includes(key),
  );
  if (unknown) throw file.refuse(`has the unknown key ${JSON.stringify(unknown)}`);
  const beside = (name: Json) => resolve(dirname(path), name.text());
  const contents = (name: Json) => read(beside(name), LARGE_FILE_BYTES, (text): object => JSON.parse(text));
  const tables = file.get("shards").list();
  // A line below the last table belongs to it, and a restart that is left out lets a replaced history pass.
  if (tables.some((table) => table.get("restarts").optional())) throw file.refuse("has restarts below [[shards]]");
  const shards = tables.map((_, id) => {
    const urls =
      tables
        .find((table) => table.get("id").count() === id)
        ?.get("http")
        .optional()
        ?.list() ?? [];
    if (urls.length === 0) throw file.refuse(`lists no http endpoint for shard ${id}`);
    return urls.map((url) => url.text());
  });
  const restarts = await Promise.all((file.get("restarts").optional()?.list() ?? []).map(contents));
  const network = { genesis: await contents(file.get("genesis")), restarts, shards };
  if (file.get("stepped").value !== true) return network;
  // The devnet takes this folder back together with its chain.
  const journal = new FileJournal(join(dirname(beside(file.get("genesis"))), "stepped-journals/client"));
  return { ...network, stepped: true, journal };
}

/** Reads a key file that has no passphrase, and that only its owner has access to. */
export async function readKey(path: string): Promise<Key> {
  const key = await read(path, SMALL_FILE_BYTES, (text) => Key.fromFile(text));
  if (process.platform !== "win32" && (await stat(path)).mode & 0o077) {
    throw badInput(`${path}: others can read this key: run chmod 600 on it`);
  }
  return key;
}

async function read<T>(path: string, limit: number, reading: (text: string) => T): Promise<T> {
  try {
    const file = await stat(path);
    if (!file.isFile() || file.size > limit) throw new Error(`it is not a file of at most ${limit >> 20} MiB`);
    return reading(decode(await readFile(path)));
  } catch (cause) {
    throw badInput(`${path}: ${messageOf(cause)}`);
  }
}

function decode(bytes: Uint8Array): string {
  try {
    if (!bytes.includes(0)) return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    // Named below.
  }
  throw new Error("it is not UTF-8 text: save the file as UTF-8");
}
