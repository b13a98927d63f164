// What is checked before anything is signed: the fee, and whether each channel would carry its outputs.

import { checkAmount, formatNro, nro, sum } from "../amount.js";
import { provenParameters } from "../ask/accounts.js";
import type { Endpoint } from "../ask/endpoints.js";
import type { Shard } from "../ask/shard.js";
import { type Action, leastFee, outputsOf } from "../encoding/transactions.js";
import { NeuroChainError, badInput } from "../error.js";
import type { Json } from "../json.js";
import type { Network } from "../network.js";
import { within } from "../time.js";
import type { Terms } from "./order.js";

/** A chosen fee above both of these is taken for a slip. */
const HIGH_FEE = nro("1");
const HIGH_FACTOR = 100n;
/** A fee of this part of all that is sent to other shards opens the last quarter of a limit. */
const RESERVE_FEE_PART = 1_000n;
/** A shard that tells nothing of its channels in this time holds up no payment. */
const CHANNELS_MS = 3_000;
const MINUTES_TO_REFILL = 24n * 60n;

interface ChannelEnd {
  peer: number;
  isOpen: boolean;
  outgoing: Allowance | undefined;
  incoming: Allowance | undefined;
}

interface Allowance {
  limit: bigint;
  available: bigint;
}

/** Gives the fee to sign with. */
export async function checkTerms(
  network: Network,
  { sender, action, signatures }: { sender: string; action: Action; signatures: number },
  terms: Terms,
  signal?: AbortSignal,
): Promise<bigint> {
  const source = network.homeOf(sender);
  const across = new Map<Shard, bigint>();
  for (const { to, amount } of outputsOf(action)) {
    const destination = network.homeOf(to);
    if (destination !== source) across.set(destination, (across.get(destination) ?? 0n) + amount);
  }
  const reserveFee = (sum([...across.values()]) + RESERVE_FEE_PART - 1n) / RESERVE_FEE_PART;
  const least = leastFee(await provenParameters(source, signal), action, signatures);
  const fee = terms.fee === undefined ? least : checkAmount(terms.fee, "a fee");
  if (fee < least) throw badInput(`the fee of ${formatNro(fee)} NRO is below the least, ${formatNro(least)} NRO`);
  if (!terms.allowHighFee && fee > HIGH_FEE && fee > least * HIGH_FACTOR && fee > reserveFee) {
    throw badInput(`the fee of ${formatNro(fee)} NRO is far above the least: pass allowHighFee if you mean it`);
  }
  if (terms.ignoreChannel || across.size === 0) return fee;

  const ours = channelEnds(source, signal);
  const check = async ([destination, amount]: [Shard, bigint]) => {
    const [sourceEnds, destinationEnds] = await Promise.all([ours, channelEnds(destination, signal)]);
    const [here, there] = [endsWith(sourceEnds, destination), endsWith(destinationEnds, source)];
    const channel = `the channel from shard ${source.id} to shard ${destination.id}`;
    if ([here, there].some((ends) => mostSay(ends.map(({ isOpen }) => (isOpen ? undefined : "stopped"))))) {
      throw new NeuroChainError("channel_stopped", `${channel} is stopped, so the transfer would be refunded`);
    }
    // The destination keeps its limit also against a source that knows of none, and that keeps no quarter back.
    const problem = here.some(({ outgoing }) => outgoing)
      ? mostSay(here.map(({ outgoing }) => outgoing && excess(amount, outgoing, fee < reserveFee ? reserveFee : 0n)))
      : mostSay(there.map(({ incoming }) => incoming && excess(amount, incoming, 0n)));
    if (problem) throw new NeuroChainError("over_limit", `${channel} ${problem}`);
  };
  await Promise.all([...across].map(check));
  signal?.throwIfAborted();
  return fee;
}

/** `unpaidReserveFee` is 0 if the last quarter is open. */
function excess(amount: bigint, { limit, available }: Allowance, unpaidReserveFee: bigint): string | undefined {
  const reserve = unpaidReserveFee ? limit / 4n : 0n;
  if (amount + reserve <= available) return undefined;
  const room = available > reserve ? available - reserve : 0n;
  const ways = [`has ${formatNro(room)} NRO of its limit left, and this sends ${formatNro(amount)} NRO`];
  if (amount > limit) ways.push(`It will never fit in one piece: the limit is ${formatNro(limit)} NRO a day`);
  if (amount + reserve <= limit) {
    const minutes = ((amount + reserve - available) * MINUTES_TO_REFILL) / limit + 1n;
    ways.push(`It will fit in about ${minutes} minutes, if nobody else uses the channel`);
  }
  if (reserve && amount <= limit) ways.push(`A fee of ${formatNro(unpaidReserveFee)} NRO opens the last quarter`);
  return ways.join(". ");
}

/** A problem that at least half of the nodes see. */
function mostSay(problems: (string | undefined)[]): string | undefined {
  const seen = problems.filter((problem) => problem !== undefined);
  return seen.length * 2 >= problems.length ? seen[0] : undefined;
}

/** Each node's word on its shard's end of the channel with `peer`. */
function endsWith(answers: ChannelEnd[][], peer: Shard): ChannelEnd[] {
  return answers.flatMap((ends) => ends.find((end) => end.peer === peer.id) ?? []);
}

function channelEnds(shard: Shard, signal: AbortSignal | undefined): Promise<ChannelEnd[][]> {
  const question = async (endpoint: Endpoint, signal: AbortSignal) =>
    (await endpoint.ask("channels", signal)).get("channels").list().map(readEnd);
  const asking = (signal: AbortSignal) => shard.endpoints.askAll(question, signal);
  return within({ signal, timeoutMs: CHANNELS_MS }, String, asking).catch(() => []);
}

function readEnd(end: Json): ChannelEnd {
  const allowance = (prefix: string) => {
    const limit = end.get(`${prefix}limit`).optional()?.amount();
    return limit === undefined ? undefined : { limit, available: end.get(`${prefix}available`).amount() };
  };
  const [peer, isOpen] = [end.get("peer").count(), end.get("state").text() === "open"];
  return { peer, isOpen, outgoing: allowance(""), incoming: allowance("incoming_") };
}
