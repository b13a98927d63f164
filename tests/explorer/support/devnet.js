// A devnet of real processes, and the commands that the tests run on it.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { setTimeout } from "node:timers/promises";

/** @typedef {{name: string, address: string, key: string}} Account */
/** @typedef {{name: string, address: string, owner_key: string, home: string, http: string}} NodeEntry */
/** @typedef {{id: string, height: number, state: string}} Sent */

export const PATIENCE_MS = 40_000;
export const RELAY_TIMEOUT_BLOCKS = 20;

const PACE = { NEUROCHAIN_BLOCK_MS: "20", NEUROCHAIN_EMPTY_BLOCK_MS: "300" };
/** The wallet's, for a refund. */
const REFUNDED = 3;

/**
 * It ends with the test file.
 * @param {string[]} flags
 */
export async function startDevnet(...flags) {
  const dir = await mkdtemp(join(tmpdir(), "neurochain-explorer-"));
  const supervisor = spawn("neurochain", ["devnet", "up", "--dir", dir, ...flags], {
    env: { ...process.env, ...PACE, RELAY_TIMEOUT_BLOCKS: String(RELAY_TIMEOUT_BLOCKS) },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const ended = once(supervisor, "exit");
  process.on("exit", () => supervisor.kill());
  after(async () => {
    supervisor.kill();
    await ended;
    await rm(dir, { recursive: true });
  });
  let log = "";
  supervisor.stderr.on("data", (text) => (log += text));
  for await (const line of createInterface(supervisor.stdout)) {
    if (!line.startsWith("ready")) continue;
    supervisor.stdout.resume();
    return new Devnet(dir, JSON.parse(await readFile(join(dir, "devnet.json"), "utf8")));
  }
  throw new Error(`the devnet did not start:\n${log}`);
}

export class Devnet {
  /**
   * @param {string} dir
   * @param {{network: string, control?: string, nodes: NodeEntry[], accounts: Account[]}} layout
   */
  constructor(dir, layout) {
    this.dir = dir;
    this.layout = layout;
  }

  /** @param {string} name */
  node = (name) => named(this.layout.nodes, name);

  /** @param {string} name */
  account = (name) => named(this.layout.accounts, name);

  /**
   * @param {string[]} words
   * @returns {Promise<any>} what it prints with --json
   */
  run = (...words) =>
    new Promise((resolve, reject) =>
      execFile("neurochain", [...words, "--network", this.layout.network, "--json"], (error, stdout) =>
        error && error.code !== REFUNDED && words[0] !== "status" ? reject(error) : resolve(JSON.parse(stdout)),
      ),
    );

  /** @param {string} part */
  stop = (part) => this.run("devnet", "stop", "--dir", this.dir, part);

  /** @param {string} part */
  start = (part) => this.run("devnet", "start", "--dir", this.dir, part);

  /** @type {(from: Account, to: {address: string}, amount: string, ...flags: string[]) => Promise<Sent>} */
  send = (from, to, amount, ...flags) =>
    this.run("wallet", "send", "--key", from.key, "--to", to.address, "--amount", amount, "--yes", ...flags);

  /** Of a stepped devnet. @type {(name: string, body?: object) => Promise<void>} */
  control = async (name, body = {}) => {
    const answer = await fetch(`${this.layout.control}/${name}`, { method: "POST", body: JSON.stringify(body) });
    if (!answer.ok) throw new Error(await answer.text());
  };

  /** @type {(node: NodeEntry, path: string) => Promise<any>} */
  get = async (node, path) => (await fetch(`${node.http}/${path}`)).json();

  /** @type {(node: NodeEntry, height: number) => Promise<void>} */
  reaches = (node, height) =>
    until(`${node.name} to reach height ${height}`, async () => (await this.get(node, "health")).height >= height);
}

/** @type {<Item extends {name: string}>(items: Item[], name: string) => Item} */
function named(items, name) {
  const item = items.find((item) => item.name === name);
  if (!item) throw new Error(`the devnet has no ${name}`);
  return item;
}

/** @type {(what: string, isSo: () => Promise<boolean>) => Promise<void>} */
export async function until(what, isSo) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await isSo())) {
    if (Date.now() > deadline) throw new Error(`waited in vain for ${what}`);
    await setTimeout(25);
  }
}
