// The channels between shards, a row for each direction.

import { count, nro } from "./format.js";
import { table } from "./table.js";
import { badge, card, note, shardLink, span } from "./widgets.js";

/** @import { Direction } from "../data/diagnosis.js" */
/** @import { Channel } from "../data/types.js" */
/** @import { Column } from "./table.js" */

/** 64 shards have 4,032 directions. */
const MAX_ROWS = 128;
const WORST_FIRST = ["stuck", "refunding", "waiting", "moving", "idle", "unknown"];

/** @type {(name: string, cell: (load: Channel) => string) => Column<Direction>} */
const figure = (name, cell) => ({ name, cell: ({ load }) => (load ? cell(load) : "–"), style: "number" });

/** @type {Column<Direction>[]} */
const COLUMNS = [
  { name: "Channel", cell: ({ source, destination }) => span(shardLink(source.id), " → ", shardLink(destination.id)) },
  {
    name: "Status",
    cell: ({ status, load }) => span(badge(status), " ", load && load.state !== "open" && badge(load.state)),
  },
  figure("Packets out", (load) => count(load.outstanding_packets)),
  figure("Locked", (load) => nro(load.locked)),
  { name: "Sent", cell: sent, style: "number" },
  figure("Refunded", (load) => nro(load.refunded_total)),
  figure("Limit", ({ limit }) => (limit ? nro(limit) : "none")),
  figure("Available", ({ available }) => (available ? nro(available) : "–")),
];

/** What the destination has credited stands in, if the source cannot be asked. @param {Direction} direction */
function sent({ source, destination, load }) {
  const total =
    load?.committed_total ?? destination.now?.channels.find(({ peer }) => peer === source.id)?.credited_total;
  return total ? nro(total) : "–";
}

/** @param {Direction[]} directions */
export function channelCard(directions) {
  const rank = (/** @type {Direction} */ { status }) => WORST_FIRST.indexOf(status);
  const isCut = directions.length > MAX_ROWS;
  const rows = isCut ? directions.toSorted((a, b) => rank(a) - rank(b)).slice(0, MAX_ROWS) : directions;
  return card(
    "Channels",
    table(rows, ({ source, destination }) => `${source.id} ${destination.id}`, COLUMNS, "This network has one shard."),
    isCut &&
      note(`These are ${MAX_ROWS} of ${count(directions.length)}, the worst first. A shard's page has all of its own.`),
  );
}
