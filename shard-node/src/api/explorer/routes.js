// Where each view lives in the URL's fragment, so that it can be linked, also below a proxy's prefix.

/** @typedef {Record<string, string | number | undefined>} Query */

/** @type {(path: string, query?: Query) => string} */
function fragment(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return `#/${path}${pairs.length > 0 ? `?${new URLSearchParams(pairs)}` : ""}`;
}

export const to = {
  network: () => fragment(""),
  /** @type {(shard: number) => string} */
  shard: (shard) => fragment(`shard/${shard}`),
  /** @type {(shard: number, before?: number) => string} */
  blocks: (shard, before) => fragment(`shard/${shard}/blocks`, { before }),
  /** @type {(shard: number, height: number | string, query?: Query) => string} */
  block: (shard, height, query) => fragment(`shard/${shard}/block/${height}`, query),
  /** @type {(address: string, before?: string) => string} */
  account: (address, before) => fragment(`account/${address}`, { before }),
  /** @type {(id: string, query?: Query) => string} */
  transaction: (id, query) => fragment(`transaction/${id}`, query),
};

/**
 * Where a search leads.
 * @param {string} query
 * @param {number} shard the one whose block a height means
 */
export function search(query, shard) {
  // A copy from a document can bring line breaks and invisible characters with it.
  const text = query.toLowerCase().replace(/[\s\p{Cf}]/gu, "");
  if (text === "") return to.network();
  if (/^(0x)?[0-9a-f]{64}$/.test(text)) return to.transaction(text.slice(-64));
  if (/^nro1[0-9a-z.]*$/.test(text)) return to.account(text);
  if (/^shard-?\d+$/.test(text)) return to.shard(Number(text.replace(/\D/g, "")));
  const [, named, height] = /^(?:shard-?(\d+),?(?=block))?(?:block|#)?(\d[\d,]*)$/.exec(text) ?? [];
  if (height) return to.block(Number(named ?? shard), height.replaceAll(",", ""));
  return fragment("search", { q: query.trim() });
}

/** @param {string} hash */
export function parse(hash) {
  const [path = "", ...rest] = hash.replace(/^#\/?/, "").split("?");
  return { path, query: new URLSearchParams(rest.join("?")) };
}

/**
 * A whole number of the query, or 0.
 * @param {URLSearchParams} query
 * @param {string} name
 */
export const whole = (query, name) => Number(/^\d{1,15}$/.exec(query.get(name) ?? "")?.[0] ?? 0);
