// A reverse proxy that serves a node below a path, and fails as real ones do.

import { once } from "node:events";
import { createServer, request } from "node:http";
import { after } from "node:test";

const PREFIX = "/chain/one";

/** @typedef {{path: RegExp, status: number, body: string}} Fault */

/** @param {string} node its URL */
export async function startProxy(node) {
  const proxy = { url: "", fault: /** @type {Fault | undefined} */ (undefined) };
  const server = createServer(({ url = "" }, response) => {
    const fail = (/** @type {number} */ status, body = `<html><h1>${status}</h1></html>`) =>
      response.headersSent ? response.destroy() : response.writeHead(status).end(body);
    if (!url.startsWith(`${PREFIX}/`)) return fail(404);
    if (proxy.fault?.path.test(url)) return fail(proxy.fault.status, proxy.fault.body);
    return request(node + url.slice(PREFIX.length), { agent: false }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode ?? 502, answer.headers)),
    )
      .on("error", () => fail(502))
      .end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  server.unref();
  after(() => server.close());
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  proxy.url = `http://127.0.0.1:${port}${PREFIX}/`;
  return proxy;
}
