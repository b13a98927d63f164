// One shard: which of its nodes to ask, and what they have lately said.

import { Hidden, Refusal, request, Silence, Unlisted } from "./api.js";

/** @import { Block, BlockTransfers, Channel, Health, Restart, Sample, Validator } from "./types.js" */

const RECENT_BLOCKS = 41;
const KEPT_SAMPLES = 64;
const KEPT_COUNTS = 500;

export class Shard {
  /** One for each height that was seen, oldest first. @type {Sample[]} */
  samples = [];
  /** Why no node answered the last survey. @type {Error | undefined} */
  failure;
  /** What each node said when it was last asked. @type {Map<string, Health | Error>} */
  answers = new Map();
  /** @type {Promise<void> | undefined} */
  #survey;
  /** By the block's hash. @type {Map<string, number>} */
  #credits = new Map();

  /**
   * @param {number} id
   * @param {string} genesis
   * @param {string[]} urls
   * @param {string} [favourite] the node that is read whenever it is well
   */
  constructor(id, genesis, urls, favourite) {
    this.id = id;
    this.genesis = genesis;
    this.urls = [...new Set([...(favourite ? [favourite] : []), ...urls])];
    this.favourite = favourite;
    if (this.urls.length === 0) this.failure = new Unlisted(`this node knows no URL of shard ${id}`);
  }

  /** Undefined while no node answers. */
  get now() {
    return this.failure ? undefined : this.samples.at(-1);
  }

  /** A node's status, or why there is none. */
  get status() {
    if (this.failure instanceof Unlisted) return "not listed";
    if (this.failure instanceof Hidden) return "not readable";
    return this.failure ? "unreachable" : (this.now?.health.status ?? "asking");
  }

  /** Takes a new sample. It never fails, and joins one that is under way. */
  survey() {
    this.#survey ??= this.#takeSample().finally(() => (this.#survey = undefined));
    return this.#survey;
  }

  /** The newest sample, once there is one. */
  async sample() {
    if (!this.now && !this.failure) await this.survey();
    if (!this.now) throw this.failure;
    return this.now;
  }

  /**
   * @template Answer
   * @param {string} path below `api/v1/`
   * @returns {Promise<Answer>}
   */
  async ask(path) {
    const { url } = await this.sample();
    try {
      return await request(url, `api/v1/${path}`);
    } catch (error) {
      if (!(error instanceof Silence)) throw error;
      await this.survey();
      const other = (await this.sample()).url;
      if (other === url) throw this.#blame(url, error);
      return this.ask(path);
    }
  }

  /**
   * How many transfers from other shards a block credited.
   * @param {Block} block
   */
  async credits({ height, hash, event_count, tx_count }) {
    if (event_count <= tx_count) return 0;
    if (this.#credits.size > KEPT_COUNTS) this.#credits.clear();
    /** @type {() => Promise<BlockTransfers>} */
    const counts = () => this.ask(`blocks/${height}/transfers?limit=0`);
    const credited = this.#credits.get(hash) ?? (await counts()).credited;
    this.#credits.set(hash, credited);
    return credited;
  }

  async #takeSample() {
    const first = this.favourite ?? this.samples.at(-1)?.url ?? this.urls[0];
    if (first === undefined) return;
    const others = this.urls.filter((url) => url !== first);
    const found = [await this.#look(first)];
    if (found[0]?.health.status !== "ok") found.push(...(await this.#lookAround(others)));
    const isOk = (/** @type {Sample} */ sample) => Number(sample.health.status === "ok");
    const answered = found.filter((sample) => sample !== undefined);
    const [best] = answered.sort((a, b) => isOk(b) - isOk(a) || b.health.height - a.health.height);
    if (best) this.#keep(best);
    else this.failure = this.#whyNone(first);
  }

  /**
   * Ends with the first node that is well, so that one which hangs holds nothing up.
   * @param {string[]} urls
   */
  async #lookAround(urls) {
    const looks = urls.map((url) => this.#look(url));
    const well = looks.map(async (look) => ((await look)?.health.status === "ok" ? [await look] : Promise.reject()));
    return Promise.any(well).catch(() => Promise.all(looks));
  }

  /**
   * @param {string} url
   * @returns {Promise<Sample | undefined>}
   */
  async #look(url) {
    try {
      /** @type {Health} */
      const health = await request(url, "health");
      if (health.genesis_hash !== this.genesis) throw new Silence("serves another network");
      if (health.shard !== this.id) throw new Silence(`serves shard ${health.shard}`);
      const last = this.samples.at(-1);
      const same = last?.health.height === health.height ? last : undefined;
      const sample = health.stepped ? await read(url, health) : (same ?? (await read(url, health, last)));
      this.answers.set(url, health);
      return { ...sample, url, health, seenAt: (same ?? sample).seenAt };
    } catch (error) {
      const cause = error instanceof Refusal ? new Silence(`refuses to answer: ${error.message}`) : error;
      this.answers.set(url, cause instanceof Silence ? cause : new Silence("gives answers that cannot be read"));
      return undefined;
    }
  }

  /** @param {Sample} sample */
  #keep(sample) {
    const earlier = this.samples.filter(({ health }) => health.height < sample.health.height);
    this.samples = [...earlier, sample].slice(-KEPT_SAMPLES);
    this.failure = undefined;
  }

  /** @param {string} first */
  #whyNone(first) {
    const url = this.urls.find((url) => this.answers.get(url) instanceof Hidden) ?? first;
    return this.#blame(url, /** @type {Silence} */ (this.answers.get(url)));
  }

  /**
   * @param {string} url
   * @param {Silence} cause
   */
  #blame(url, cause) {
    const message = `the node of shard ${this.id} at ${url} ${cause.message}`;
    return cause instanceof Hidden ? new Hidden(message) : new Silence(message);
  }
}

/**
 * Asks only for the blocks that the last sample lacks.
 * @param {string} url
 * @param {Health} health
 * @param {Sample} [last]
 * @returns {Promise<Sample>}
 */
async function read(url, health, last) {
  const known = last?.url === url && last.health.height < health.height ? last.blocks : [];
  const limit = Math.min(health.height - (known[0]?.height ?? 0), RECENT_BLOCKS);
  /** @type {[{channels: Channel[]}, {restarts: Restart[]}, {validators: Validator[]}, {blocks: Block[]}]} */
  const [{ channels }, { restarts }, { validators }, { blocks }] = await Promise.all([
    request(url, "api/v1/channels"),
    request(url, "api/v1/restarts"),
    request(url, "api/v1/validators"),
    request(url, `api/v1/blocks?limit=${limit}&before=${health.height + 1}`),
  ]);
  const recent = [...blocks, ...known].filter((block, age) => block.height === health.height - age);
  return {
    url,
    seenAt: performance.now(),
    health,
    channels,
    restarts,
    validators,
    blocks: recent.slice(0, RECENT_BLOCKS),
  };
}
