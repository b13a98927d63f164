// One request to a server that nobody vouches for, within a time and a size.

import { NeuroChainError, badInput, messageOf } from "../error.js";
import { Json } from "../json.js";
import { type Patience, within } from "../time.js";

const ANSWER_MS = 10_000;
/** Above the largest genesis that a node serves. */
const MAX_ANSWER_BYTES = 64 << 20;
const MAX_MESSAGE_LENGTH = 1_000;

/** A node's own word that it will not do something. */
export class Refusal extends NeuroChainError {
  constructor(
    /** One of the codes in docs/api.md, such as `fee_too_low`. */
    readonly reason: string,
    /** Whether the same request can succeed later. */
    readonly retryable: boolean,
    message: string,
  ) {
    super("refused", message);
  }
}

export function checkUrl(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.search && !url.hash && !url.username && !url.password) {
    return url.href.replace(/\/+$/, "");
  }
  throw badInput("an endpoint is a URL that starts with http:// or https://, and has no query, fragment or user name");
}

/** A POST if it has a body. An answer in the nodes' form of an error is thrown as a {@link Refusal}. */
export function request(url: string, body: object | undefined, patience: Patience): Promise<Json> {
  const { timeoutMs = ANSWER_MS } = patience;
  const options: RequestInit = body
    ? { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) }
    : { cache: "no-store" };
  const exchange = async (signal: AbortSignal) => {
    let response: Response, text: string;
    try {
      response = await fetch(url, { ...options, signal, redirect: "error" });
      text = await textOf(response);
    } catch (failure) {
      signal.throwIfAborted();
      const cause = messageOf((failure instanceof Error && failure.cause) || failure);
      const hint = "document" in globalThis ? ". It is down, or its cors_origins does not list this page" : "";
      throw new NeuroChainError("no_answer", `it does not answer (${cause})${hint}`);
    }
    return readAnswer(response.status, text);
  };
  return within({ ...patience, timeoutMs }, () => `it has not answered in ${timeoutMs / 1000} s`, exchange);
}

async function textOf({ body }: Response): Promise<string> {
  const [reader, decoder] = [body?.getReader(), new TextDecoder()];
  let [text, bytes] = ["", 0];
  for (let part = await reader?.read(); part?.value; part = await reader?.read()) {
    bytes += part.value.length;
    if (bytes > MAX_ANSWER_BYTES) throw new Error(`its answer has over ${MAX_ANSWER_BYTES >> 20} MiB`);
    text += decoder.decode(part.value, { stream: true });
  }
  return text;
}

function readAnswer(status: number, text: string): Json {
  let answer: Json;
  try {
    answer = new Json(JSON.parse(text), "its answer", "no_answer");
  } catch {
    throw new NeuroChainError("no_answer", `it answers with HTTP status ${status}, and not in JSON`);
  }
  const error = answer.get("error").optional();
  if (!error) return answer;
  const printable = (field: string) => error.get(field).text().slice(0, MAX_MESSAGE_LENGTH).replace(/\p{C}/gu, " ");
  throw new Refusal(printable("code"), error.get("retryable").value === true, printable("message"));
}
