// An endpoint that a test controls: it passes each request on to a real node, unless the test has a better idea.

import { once } from "node:events";
import { type RequestListener, createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { atEnd } from "./devnet.js";

// oxlint-disable-next-line typescript/no-explicit-any
export type Answer = any;

/** Gives the answer to send, or throws to break the connection. `ask` gets the node's, by default to this request. */
export type Tampering = (path: string, ask: (path?: string) => Promise<Answer>) => Promise<Answer>;

export async function serve(listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, "127.0.0.1");
  atEnd(async () => server.close().closeAllConnections());
  await once(server, "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Its URL has a path, as behind a reverse proxy. */
export async function proxy(node: string, tampering: Tampering): Promise<string> {
  const url = await serve((request, response) => {
    const own = (request.url ?? "").replace("/prefix", "");
    const ask = async (path = own) => {
      const post = path === own && request.method === "POST" && { method: "POST", body: await text(request) };
      return (await fetch(node + path, { ...post })).json();
    };
    tampering(own, ask).then(
      (answer) => response.end(JSON.stringify(answer)),
      () => response.destroy(),
    );
  });
  return `${url}/prefix/`;
}

/** Changes the answers to the paths that hold `part`. */
export function editing(part: string, edit: (answer: Answer) => unknown): Tampering {
  return async (path, ask) => {
    const answer = await ask();
    if (path.includes(part)) await edit(answer);
    return answer;
  };
}

interface Coder<T> {
  encode(value: T): Uint8Array;
  decode(bytes: Uint8Array): T;
}

export function decoded<T>(coder: Coder<T>, base64: string): T {
  return coder.decode(Uint8Array.from(Buffer.from(base64, "base64")));
}

export function rewritten<T>(coder: Coder<T>, base64: string, edit: (value: T) => unknown): string {
  const value = decoded(coder, base64);
  edit(value);
  return Buffer.from(coder.encode(value)).toString("base64");
}
