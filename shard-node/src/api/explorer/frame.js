// What surrounds every view: the shards' links, and the word on the node that serves the page.

import { HERE } from "./data/network.js";
import { html, show } from "./parts/dom.js";
import { tone, userText } from "./parts/widgets.js";
import { to } from "./routes.js";

/** @import { Network } from "./data/network.js" */
/** @import { Shard } from "./data/shard.js" */

/**
 * @param {Network} network
 * @param {Shard | undefined} current the shard that the view is about
 * @param {string} [staleBecause] why the view could not be refreshed
 */
export function showFrame(network, current, staleBecause) {
  const tabs = network.shards.map((shard) =>
    html(
      "a",
      { href: to.shard(shard.id), "aria-current": shard === current && "true", title: shard.status },
      html("span", { class: `dot ${tone(shard.status)}` }),
      `Shard ${shard.id}`,
      shard.status !== "ok" && html("span", { class: "aside" }, ` ${shard.status.replaceAll("_", " ")}`),
    ),
  );
  const isOverview = ["", "#", to.network()].includes(location.hash);
  const overview = html("a", { href: to.network(), "aria-current": isOverview && "page" }, "Network");
  show("name", userText(network.name));
  show("shards", network.shards.length > 1 && overview, ...tabs);
  const warning = staleBecause ? `${staleBecause} What is shown is out of date.` : ownNodeWarning(network.home);
  show("alert", warning && html("p", { class: "warning" }, warning));
}

/**
 * It leaves out the node's reason, whose figures change, so that a screen reader says it once.
 * @param {Shard} home
 */
function ownNodeWarning({ id, answers, now }) {
  const answer = answers.get(HERE);
  if (!answer || (!(answer instanceof Error) && answer.status === "ok")) return undefined;
  const state = answer instanceof Error ? answer.message : `is ${answer.status.replaceAll("_", " ")}`;
  const standIn = now && now.url !== HERE ? ` Shard ${id} is read from ${now.url} instead.` : "";
  return `The node that serves this page ${state}.${standIn}`;
}
