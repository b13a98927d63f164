// One shard's endpoints. A question goes to all of them, so that one honest node exposes those that lag or lie.

import type { Domain } from "../encoding/basics.js";
import { NeuroChainError, hasCode, messageOf } from "../error.js";
import type { Json } from "../json.js";
import { within } from "../time.js";
import { Refusal, checkUrl, request } from "./http.js";

/** How long the others may take once one endpoint has given a good answer. */
const GRACE_MS = 2_000;
/** For this long, a good answer does not wait for an endpoint that was too slow. */
const REST_MS = 30_000;

export class Endpoint {
  readonly url: string;
  restsUntil = 0;
  #isIdentified = false;

  constructor(
    url: string,
    private readonly domain: Domain,
  ) {
    this.url = checkUrl(url);
  }

  /** `path` follows `/api/v1/`. */
  async ask(path: string, signal: AbortSignal | undefined, body?: object): Promise<Json> {
    if (!this.#isIdentified) await this.isHealthy(signal);
    return request(`${this.url}/api/v1/${path}`, body, { signal });
  }

  /** Fails for a node of another network or shard. */
  async isHealthy(signal: AbortSignal | undefined): Promise<boolean> {
    const health = await request(`${this.url}/health`, undefined, { signal });
    const refuse = (problem: string) => new NeuroChainError("wrong_network", problem);
    const hash = health.get("genesis_hash").optional()?.text();
    if (hash === undefined) throw refuse("it runs release 0.1.0, which serves no proofs over HTTP");
    if (hash !== this.domain.genesisHash) throw refuse("it is on a network with another genesis");
    const shard = health.get("shard").count();
    if (shard !== this.domain.shard) throw refuse(`it serves shard ${shard}`);
    this.#isIdentified = true;
    return health.get("status").value === "ok";
  }
}

export type Question<T> = (endpoint: Endpoint, signal: AbortSignal) => Promise<T>;
export type Some<T> = [T, ...T[]];

export class Endpoints {
  readonly all: Endpoint[];

  constructor(
    readonly domain: Domain,
    urls: string[],
  ) {
    this.all = [...new Set(urls)].map((url) => new Endpoint(url, domain));
  }

  /** The answers that come in time. Until one `isGood`, every endpoint has its full time. */
  askAll<T>(
    question: Question<T>,
    signal?: AbortSignal,
    isGood: (answer: T) => boolean = () => true,
  ): Promise<Some<T>> {
    const gather = async (signal: AbortSignal): Promise<Some<T>> => {
      const answers: T[] = [];
      const failures = new Map<Endpoint, unknown>();
      const unheard = new Set(this.all);
      let grace: ReturnType<typeof setTimeout> | undefined;
      await new Promise<void>((finish) => {
        const leaveTheSlow = () => {
          for (const slow of unheard) slow.restsUntil = Math.max(slow.restsUntil, Date.now() + REST_MS);
          finish();
        };
        const hear = async (endpoint: Endpoint) => {
          try {
            const answer = await question(endpoint, signal);
            if (signal.aborted) return finish();
            answers.push(answer);
            endpoint.restsUntil = 0;
            if (isGood(answer)) grace ??= setTimeout(leaveTheSlow, GRACE_MS);
          } catch (failure) {
            failures.set(endpoint, failure);
          }
          unheard.delete(endpoint);
          if ([...unheard].every(({ restsUntil }) => grace && restsUntil > Date.now())) finish();
        };
        for (const endpoint of this.all) void hear(endpoint);
      });
      clearTimeout(grace);
      signal.throwIfAborted();
      if (answers.length === 0) throw this.failure(failures);
      return answers as Some<T>;
    };
    return within({ signal, timeoutMs: Infinity }, String, gather);
  }

  /** Says what each endpoint did, under the code of the gravest. */
  failure(failures: Map<Endpoint, unknown>): NeuroChainError {
    const causes = [...failures.values()];
    const message = `no endpoint of shard ${this.domain.shard} has given a good answer:${linesOf(failures)}`;
    const grave = ["unknown_restart", "false_proof", "wrong_network"];
    const code = grave.find((code) => causes.some((cause) => hasCode(cause, code)));
    const refusal = causes.find((cause) => cause instanceof Refusal);
    // Any other must not pass for the refusal of a payment.
    if (!code && refusal?.reason.startsWith("cursor_")) return new Refusal(refusal.reason, refusal.retryable, message);
    return new NeuroChainError(code ?? "no_answer", message, { cause: causes[0] });
  }
}

export function linesOf(failures: Map<Endpoint, unknown>): string {
  return [...failures].map(([{ url }, cause]) => `\n  ${url}: ${messageOf(cause)}`).join("");
}

/** Whether a later try may get an answer. */
export function isPassing(failure: unknown): boolean {
  return failure instanceof Refusal ? failure.retryable : hasCode(failure, "no_answer");
}

/** The highest number that over half of the claims reach. A minority of liars can push it neither way. */
export function agreed(claims: number[]): number {
  return claims.toSorted((a, b) => b - a)[claims.length >> 1] ?? 0;
}

export function best<T>(answers: Some<T>, rank: (answer: T) => number): T {
  return answers.reduce((best, answer) => (rank(answer) > rank(best) ? answer : best));
}
