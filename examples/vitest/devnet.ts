// A stepped devnet for one test file. It needs `neurochain` on the path.

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** The part of devnet.json that is used here. */
interface Layout {
  network: string;
  control: string;
  faucet: string;
  accounts: { name: string; address: string; key: string }[];
}

/** The controls of docs/testing.md. When one resolves, the nodes show its effect. */
export class Devnet {
  private constructor(
    readonly layout: Layout,
    private readonly folder: string,
    private readonly process: ChildProcess,
  ) {}

  /** `flags` are those of `devnet up`, such as `--shards`, `3`. */
  static async up(...flags: string[]): Promise<Devnet> {
    const folder = await mkdtemp(join(tmpdir(), "devnet-"));
    // It ends when its stdin closes, so also if Vitest is killed.
    const up = spawn("neurochain", ["devnet", "up", "--stepped", "--stop-with-stdin", "--dir", folder, ...flags]);
    let log = "";
    up.stderr.on("data", (text: Buffer) => (log += text.toString()));
    const failure = once(up, "close").then(() => Promise.reject(new Error(`the devnet did not start: ${log}`)));
    await Promise.race([once(up.stdout, "data"), failure]);
    const layout: Layout = JSON.parse(await readFile(join(folder, "devnet.json"), "utf8"));
    return new Devnet(layout, folder, up);
  }

  async down(): Promise<void> {
    if (this.process.kill()) await once(this.process, "close");
    await rm(this.folder, { recursive: true });
  }

  advance = (shard: number, blocks = 1): Promise<void> => this.control("advance", { shard, blocks });
  settle = (): Promise<void> => this.control("settle", {});
  hold = (from: number, to: number): Promise<void> => this.control("hold", { from, to });
  drop = (from: number, to: number): Promise<void> => this.control("drop", { from, to });
  repeat = (from: number, to: number): Promise<void> => this.control("repeat", { from, to });
  release = (from: number, to: number): Promise<void> => this.control("release", { from, to });
  save = (name?: string): Promise<void> => this.control("save", { name });
  revert = (name?: string): Promise<void> => this.control("revert", { name });

  private async control(name: string, fields: object): Promise<void> {
    const answer = await fetch(`${this.layout.control}/${name}`, { method: "POST", body: JSON.stringify(fields) });
    const text = await answer.text();
    if (!answer.ok) throw new Error(`${name}: ${text}`);
  }
}
