// What is wrong, why, and what to do about it.

import { html } from "./dom.js";
import { count, sentence } from "./format.js";
import { card, note, withCommands } from "./widgets.js";

/** @import { Shard } from "../data/shard.js" */
/** @import { Problem } from "../data/types.js" */

const MAX_PROBLEMS = 20;

/**
 * Both directions of a stopped channel report it, and it is listed once.
 * @param {Problem[]} problems
 */
export function problemCard(problems) {
  const distinct = [...new Map(problems.map((problem) => [problem.subject + problem.cause, problem])).values()];
  const items = distinct
    .slice(0, MAX_PROBLEMS)
    .map(({ subject, cause, nextStep }) =>
      html(
        "li",
        {},
        html("p", {}, html("strong", {}, `${subject}: `), `${cause}.`),
        note("Next: ", ...withCommands(`${nextStep}.`)),
      ),
    );
  const rest = distinct.length - items.length;
  const element = card(
    "Problems",
    html("ul", {}, ...items),
    rest > 0 && note(...withCommands(sentence(`there are ${count(rest)} more, which \`neurochain status\` lists`))),
  );
  element.classList.add("trouble");
  return items.length > 0 && element;
}

/**
 * What the operator must set for the page to show these shards too.
 * @param {Shard[]} shards
 */
export function unlistedCard(shards) {
  const ids = shards.filter(({ status }) => status === "not listed").map(({ id }) => id);
  const which = ids.length === 1 ? `shard ${ids[0]}` : `shards ${ids.join(", ")}`;
  const advice =
    `This node knows no HTTP address of ${which}. To show the whole network here, its operator puts the ` +
    "network file into the node's home as `network.toml`, with an `http` list for each shard, and restarts the node. " +
    "Until then, open the explorer of a node of that shard.";
  return ids.length > 0 && card("Other shards", html("p", {}, ...withCommands(advice)));
}
