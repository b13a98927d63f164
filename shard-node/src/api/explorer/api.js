// The node's HTTP API. Amounts are decimal strings of uNRO.

/**
 * @typedef {object} Health
 * @property {string} status
 * @property {string} [reason]
 * @property {string} network
 * @property {number} shard
 * @property {number} height
 * @property {number} round
 * @property {number} peers
 * @property {number} validator_count
 *
 * @typedef {object} Block
 * @property {number} height
 * @property {number} round
 * @property {number} time_ms
 * @property {string} hash
 * @property {string} proposer
 * @property {number} tx_count
 * @property {string} tx_root
 * @property {string} prev_state_root
 * @property {string} state_root
 * @property {string[]} [transactions]
 *
 * @typedef {object} Validator
 * @property {string} address
 * @property {string} stake
 * @property {string} delegated
 * @property {boolean} active
 * @property {number | null} jailed_until
 * @property {number} trust_score
 * @property {number} blocks_proposed
 *
 * @typedef {object} Channel
 * @property {number} peer
 * @property {number} outstanding_packets
 * @property {string} locked
 * @property {number | null} oldest_lock_height
 * @property {string} committed_total
 * @property {string} credited_total
 * @property {string} refunded_total
 * @property {string} state
 * @property {string | null} freeze_cause
 * @property {string | null} limit
 * @property {string | null} available
 *
 * @typedef {object} Account
 * @property {string} address
 * @property {number} shard
 * @property {string} balance
 * @property {number} nonce
 * @property {string} locked
 * @property {string} incoming
 *
 * @typedef {object} Output
 * @property {string} to
 * @property {string} amount
 * @property {string} [memo]
 * @property {string} state
 * @property {number | null} deadline_height
 * @property {number | null} settled_height
 * @property {string | null} reason
 *
 * @typedef {object} Transaction
 * @property {string} id
 * @property {string} state
 * @property {number | null} height
 * @property {string} fee
 * @property {Output[]} outputs
 */

const ANSWER_TIMEOUT_MS = 5000;

/** The node answered, and said no. */
export class Refusal extends Error {}

/**
 * Paths are relative, so that the page also works below a proxy's prefix.
 * @template Answer
 * @param {string} path
 * @returns {Promise<Answer>}
 */
async function get(path) {
  const response = await fetch(path, { cache: "no-store", signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS) });
  // An unhealthy node's /health is a 503 with the usual body, so the body decides.
  const body = await response.json();
  if (body.error) throw new Refusal(body.error.message);
  return body;
}

/** @type {() => Promise<Health>} */
export const health = () => get("health");
/** @type {(limit: number) => Promise<{blocks: Block[]}>} */
export const blocks = (limit) => get(`api/v1/blocks?limit=${limit}`);
/** @type {() => Promise<{validators: Validator[]}>} */
export const validators = () => get("api/v1/validators");
/** @type {() => Promise<{channels: Channel[]}>} */
export const channels = () => get("api/v1/channels");
/** @type {(height: string) => Promise<Block>} */
export const block = (height) => get(`api/v1/blocks/${encodeURIComponent(height)}`);
/** @type {(address: string) => Promise<Account>} */
export const account = (address) => get(`api/v1/accounts/${encodeURIComponent(address)}`);
/** @type {(id: string) => Promise<Transaction>} */
export const transaction = (id) => get(`api/v1/transactions/${encodeURIComponent(id)}`);
