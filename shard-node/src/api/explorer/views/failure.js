// Why there is nothing to show. Only a node's word that it has no such thing is "Not found".

import { Refusal, Silence, Unlisted } from "../data/api.js";
import { NoSuchThing } from "../data/network.js";
import { gapNotes } from "../data/problems.js";
import { html } from "../parts/dom.js";
import { sentence } from "../parts/format.js";
import { unlistedCard } from "../parts/problems.js";
import { card, code, heading, note } from "../parts/widgets.js";

/** @import { Shard } from "../data/shard.js" */
/** @import { View } from "../data/types.js" */

/**
 * @param {unknown} error
 * @returns {{title: string, text: string, isPassing?: boolean}}
 */
export function explain(error) {
  if (error instanceof NoSuchThing) return { title: "Not found", text: error.message };
  const text = sentence(error instanceof Error ? error.message : String(error));
  if (error instanceof Unlisted) return { title: "On another shard", text };
  if (error instanceof Silence) return { title: "No answer", text, isPassing: true };
  if (!(error instanceof Refusal)) return { title: "This cannot be shown", text, isPassing: true };
  if (error.isAbsence) return { title: "Not found", text };
  if (error.status === 400) return { title: "Not valid", text };
  return { title: "The node cannot answer now", text, isPassing: true };
}

/**
 * @param {unknown} error
 * @param {string} subject what was asked for
 * @param {Shard[]} shards those that could have it
 * @returns {View}
 */
export function failureView(error, subject, shards) {
  const { title, text, isPassing } = explain(error);
  const isAbsent = title === "Not found";
  const content = [
    heading(title),
    subject && html("p", { class: "subject", "data-key": "subject" }, code(subject)),
    card(
      "Why",
      html("p", {}, text),
      isPassing && note("That does not mean that there is no such thing. The page keeps trying."),
      ...(isAbsent ? shards.flatMap(gapNotes).map((gap) => note(gap)) : []),
    ),
    (isAbsent || error instanceof Unlisted) && unlistedCard(shards),
  ];
  return { title, content };
}
