// Real nodes that make their own blocks: the manual's examples, a killed program, a dead node, and a page in Chromium.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { dirname } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { Key, nro } from "@neurochain/client";
import { build } from "esbuild";
import { chromium } from "playwright-core";
import { REPOSITORY, at, atEnd, startDevnet } from "./devnet.js";
import { proxy, serve } from "./proxy.js";

const devnet = await startDevnet("--validators", "1", "--observers", "1");
const { client, bob } = devnet;
const here = dirname(fileURLToPath(import.meta.url));
const manual = await readFile(`${REPOSITORY}/docs/typescript.md`, "utf8");
const example = (language: string) => at(at(manual.split(`\`\`\`${language}\n`), 1).split("```"), 0);
const node = async (...words: string[]) => (await promisify(execFile)("node", words, { cwd: devnet.folder })).stdout;
const stranger = (shard: number) => Key.generate({ shard, shards: 2 });

test("the manual's examples run, and the first is short", async () => {
  assert(example("ts").split("\n").length < 15);
  const printed = await node(`${here}/manual.js`);
  assert.match(printed, /^credited [0-9a-f]{64} 1000012500000n\n.* 3000000n nro1\w+ top-up\ncredited nro1/);
  assert.equal((await client.balance(bob.address)).balance, nro("1000015.5"));
});

test("a program that is killed as it sends pays once when it runs again", async () => {
  const [payer, to] = [stranger(0), stranger(1).address];
  assert.equal((await devnet.command(`devnet faucet --dir devnet ${payer.address}`)).state, "credited");
  const program = (shards: string[][]) => `
    import { Client, Key } from "@neurochain/client";
    const client = await Client.connect(${JSON.stringify({ genesis: client.genesis.hash, shards })});
    await client.wallet(Key.fromPhrase("${payer.phrase()}")).pay({ to: "${to}", amount: 5n, reference: "once" });`;
  const start = (shards: string[][]) =>
    spawn("node", ["--input-type=module", "--eval", program(shards)], { cwd: here, stdio: "inherit" });
  const killer = await proxy(at(devnet.nodes, 0).http, async (path, ask) => {
    const answer = await ask();
    if (path === "/api/v1/transactions") victim.kill("SIGKILL");
    return answer;
  });
  const victim = start(devnet.options.shards.with(0, [killer]));
  assert.deepEqual(await once(victim, "exit"), [null, "SIGKILL"]);
  assert.deepEqual(await once(start(devnet.options.shards), "exit"), [0, null]);
  assert.deepEqual([(await client.balance(to)).balance, (await client.account(payer.address)).nonce], [5n, 1]);
});

test("a page on another origin pays and verifies, and a reload pays nothing more", async () => {
  const to = stranger(1).address;
  const values = {
    GENESIS_HASH: client.genesis.hash,
    SHARD_0_URL: at(at(devnet.options.shards, 0), 0),
    SHARD_1_URL: at(at(devnet.options.shards, 1), 0),
    FAUCET_URL: devnet.faucet,
    ADDRESS: to,
  };
  const contents = Object.entries(values).reduce((text, [name, value]) => text.replace(name, value), example("js"));
  const bundle = await build({ stdin: { contents, resolveDir: here }, bundle: true, format: "esm", write: false });
  const site = await serve(({ url }, response) => {
    response.setHeader("content-type", url === "/" ? "text/html" : "text/javascript");
    response.end(
      url === "/" ? `<!doctype html><script type="module" src="app.js"></script>` : at(bundle.outputFiles, 0).text,
    );
  });
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
  atEnd(() => browser.close());
  const page = await browser.newPage();
  const failure = new Promise<never>((_, reject) => page.on("pageerror", reject));
  const result = () => Promise.race([page.getByText("credited").textContent(), failure]);

  const sent = page.waitForResponse((response) => response.url().endsWith("/api/v1/transactions"));
  await page.goto(site.replace("127.0.0.1", "localhost"));
  const { id } = await (await Promise.race([sent, failure])).json();
  for (const _ of ["while it is under way", "after its end"]) {
    await page.reload();
    assert.equal(await result(), `credited: ${id}`);
  }
  assert.equal((await client.balance(to)).balance, nro("12.5"));
});

test("payments and the feed go on when an endpoint dies, and with none the error names each", async () => {
  const to = stranger(1).address;
  const failingOver = await devnet.connect({ shards: devnet.options.shards.map((urls) => urls.toReversed()) });
  const feed = failingOver.watchDeposits({ addresses: [to] });
  const [first, wallet] = [feed.next(), failingOver.wallet(bob)];
  await wallet.pay({ to, amount: 1n, reference: "before" });
  await devnet.command("devnet stop --dir devnet shard-1-observer-0");
  await wallet.pay({ to, amount: 2n, reference: "after" });
  assert.deepEqual([(await first).value.amount, (await feed.next()).value.amount], [1n, 2n]);
  await devnet.command("devnet stop --dir devnet shard-1");
  await assert.rejects(failingOver.balance(to), { code: "no_answer", message: /(\n.*ECONNREFUSED.*){2}/ });
});
