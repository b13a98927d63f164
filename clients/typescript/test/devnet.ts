// Networks of real processes, which end with the test file.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { Client, type NetworkOptions } from "@neurochain/client";
import { readKey, readNetwork } from "@neurochain/client/node";

export const REPOSITORY = process.env.REPOSITORY ?? assert.fail("run these tests with .ci/typescript");

interface Layout {
  network: string;
  control: string;
  faucet: string;
  nodes: { name: string; shard: number; address: string; owner_key: string; home: string; http: string }[];
  accounts: { key: string }[];
}

const cleanUps: (() => Promise<unknown>)[] = [];
after(async () => {
  for (const cleanUp of cleanUps.reverse()) await cleanUp();
});

export function atEnd(cleanUp: () => Promise<unknown>): void {
  cleanUps.push(cleanUp);
}

export async function scratch(): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), "neurochain-client-"));
  atEnd(() => rm(folder, { recursive: true }));
  return folder;
}

export function at<T>(items: readonly T[], index: number): T {
  return items.at(index) ?? assert.fail(`there is no item ${index}`);
}

export async function waitFor<T>(what: string, look: () => Promise<T | undefined | false>): Promise<T> {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await setTimeout(25)) {
    const found = await look();
    if (found) return found;
  }
  assert.fail(`still waiting for ${what}`);
}

/** Runs the command until the end of the file, and gives the first line of its output that matches. */
export async function background(words: string[], output: "stdout" | "stderr", pattern: RegExp): Promise<string> {
  const env = { ...process.env, NEUROCHAIN_BLOCK_MS: "20", NEUROCHAIN_EMPTY_BLOCK_MS: "250", RELAY_TIMEOUT_BLOCKS: "" };
  // A busy machine must not refund the transfers of a devnet that makes its own blocks.
  if (words[0] === "devnet" && !words.includes("--stepped")) env.RELAY_TIMEOUT_BLOCKS = "200";
  const child = spawn("neurochain", [...words, "--stop-with-stdin"], { env });
  const [ended, lines] = [once(child, "exit"), [] as string[]];
  atEnd(() => (child.kill(), ended));
  child[output === "stdout" ? "stderr" : "stdout"].on("data", (text) => lines.push(String(text)));
  for await (const line of createInterface(child[output])) {
    if (pattern.test(line)) return (child[output].resume(), line);
    lines.push(line);
  }
  assert.fail(`neurochain ${words.join(" ")} has ended:\n${lines.join("\n")}`);
}

export async function startDevnet(...flags: string[]) {
  const folder = await scratch();
  const dir = join(folder, "devnet");
  await background(["devnet", "up", "--dir", dir, ...flags], "stdout", /^ready/);
  const layout: Layout = JSON.parse(await readFile(join(dir, "devnet.json"), "utf8"));
  const network = await readNetwork(layout.network);
  const env = { ...process.env, NEUROCHAIN_NETWORK: layout.network, NEUROCHAIN_PASSPHRASE: "test" };
  return {
    ...layout,
    folder,
    dir,
    options: network,
    client: await Client.connect(network),
    connect: (changes: Partial<NetworkOptions>) => Client.connect({ ...network, ...changes }),
    alice: await readKey(at(layout.accounts, 0).key),
    bob: await readKey(at(layout.accounts, 1).key),

    /** Runs a command in `folder`, and gives what it prints. */
    async command(line: string) {
      const { stdout } = await promisify(execFile)("neurochain", [...line.split(" "), "--json"], { cwd: folder, env });
      return JSON.parse(stdout);
    },

    async step(control: string, body: object = {}): Promise<void> {
      const answer = await fetch(`${layout.control}/${control}`, { method: "POST", body: JSON.stringify(body) });
      assert.equal(answer.status, 200, await answer.text());
    },

    /** Makes blocks on every shard of a stepped devnet until the work is done. */
    async running<T>(work: Promise<T>): Promise<T> {
      const done = Promise.allSettled([work]);
      while (!(await Promise.race([done, setTimeout(20)]))) await this.step("settle");
      return work;
    },
  };
}
