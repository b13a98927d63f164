import { parseAddress } from "./address.js";
import { checkAmount } from "./amount.js";
import { checkUrl, request } from "./ask/http.js";

/** Longer than a faucet waits for a block. */
const FAUCET_MS = 60_000;

/**
 * Has a devnet pay an address, by default 100 NRO, and gives the transaction's id. `url` is the `faucet` of
 * `devnet.json`. On a stepped devnet the coins come with the shard's next block.
 */
export async function askFaucet(url: string, address: string, amount?: bigint): Promise<string> {
  const body = {
    address: parseAddress(address),
    amount: amount === undefined ? amount : `${checkAmount(amount, "an amount")}`,
  };
  return (await request(checkUrl(url), body, { timeoutMs: FAUCET_MS })).get("id").text();
}
