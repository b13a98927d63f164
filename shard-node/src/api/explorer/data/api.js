// One request to one node, and the ways in which it fails.

const ANSWER_TIMEOUT_MS = 4000;

/** The node answered, and said no. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {{code: string, message: string}} cause
   */
  constructor(status, { code, message }) {
    super(message);
    this.code = code;
    this.status = status;
  }

  /** The node lacks what was asked for. A busy or broken one has not said that. */
  get isAbsence() {
    return this.status === 404 || this.status === 410;
  }
}

/** No node's answer came. The message is a clause that can follow a node's name. */
export class Silence extends Error {}

/** Something answers at the URL, and the browser may not read it. The node may be well. */
export class Hidden extends Silence {}

/** The node that serves the page knows no URL of the shard. */
export class Unlisted extends Error {}

/**
 * @template Answer
 * @param {string} base a node's URL, which ends in a slash
 * @param {string} path
 * @returns {Promise<Answer>}
 */
export async function request(base, path) {
  let response, text;
  try {
    response = await fetch(base + path, options());
    text = await response.text();
  } catch (error) {
    if (error instanceof DOMException) throw new Silence(`gives no answer within ${ANSWER_TIMEOUT_MS / 1000} s`);
    throw await whyUnreadable(base);
  }
  const body = parse(text);
  if (typeof body?.error?.message === "string") throw new Refusal(response.status, body.error);
  // An unhealthy node's /health is a 503 with the usual body.
  if (body && (response.ok || body.genesis_hash)) return body;
  throw new Silence(`gives HTTP ${response.status} and no node's answer, as a proxy does whose node is down`);
}

/** @returns {RequestInit} */
const options = () => ({ cache: "no-store", signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS) });

/** @param {string} text */
function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/**
 * A browser gives one error for a closed port and for a missing CORS header. Only the first fails without CORS too.
 * @param {string} base
 */
async function whyUnreadable(base) {
  const url = new URL(base);
  if (url.origin === location.origin) return new Silence("does not answer");
  try {
    await fetch(`${base}health`, { ...options(), mode: "no-cors" });
    return new Hidden(`does not let this page read it: its cors_origins must list ${location.origin}`);
  } catch {
    const isMixed = location.protocol === "https:" && url.protocol === "http:";
    return isMixed ? new Hidden("is not https, as this page needs") : new Silence("does not answer");
  }
}
