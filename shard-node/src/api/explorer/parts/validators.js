// Who votes on a shard now, who does not, and why.

import { html } from "./dom.js";
import { count, missed, nro, plural, sentence, sum } from "./format.js";
import { table } from "./table.js";
import { accountLink, badge, card, factList, link, note, span, userText } from "./widgets.js";
import { to } from "../routes.js";

/** @import { Shard } from "../data/shard.js" */
/** @import { Validator } from "../data/types.js" */
/** @import { Column } from "./table.js" */

/** @param {Validator} validator */
const power = ({ stake, delegated }) => sum([stake, delegated]);

/**
 * A name is neither unique nor checked, so it never stands without the address.
 * @param {Shard} shard
 * @param {string} address
 */
export function validatorLink(shard, address) {
  const name = shard.now?.validators.find((validator) => validator.address === address)?.name;
  return html("span", { class: "named" }, accountLink(address), name && userText(name));
}

/**
 * Blocks record the votes, so nothing is known of them while none is decided.
 * @param {Shard} shard
 */
export function votingCount({ status, now }) {
  const members = now?.validators.filter(({ active }) => active) ?? [];
  return `${status === "ok" ? count(members.filter(({ voting }) => voting).length) : "?"} of ${count(members.length)}`;
}

/** @type {(shard: Shard, validator: Validator) => Element} */
function standing(shard, { active, voting, blocks_missed, jailed_until, standing }) {
  if (jailed_until !== null)
    return span(badge("jailed"), note(`Signed twice. Out until block ${count(jailed_until)}.`));
  if (!active) return span(badge("not in the set"), note(sentence(standing.replace(/^not in the set: /, ""))));
  if (!voting) return span(badge("not voting"), note(`Missed ${missed(blocks_missed)}.`));
  return span(
    badge(shard.status === "ok" ? "voting" : "in the set"),
    standing !== "in the set" && note(sentence(standing)),
  );
}

/** The score tells of the past, so it has no colour that could pass for the present. @param {Validator} validator */
const trust = ({ trust_score }) =>
  span(html("progress", { value: trust_score, "aria-hidden": "true" }), trust_score.toFixed(2));

/** @param {Shard} shard */
export function validatorCard(shard) {
  /** @type {Column<Validator>[]} */
  const columns = [
    {
      name: "Validator",
      cell: ({ address }) => validatorLink(shard, address),
    },
    { name: "Now", cell: (validator) => standing(shard, validator) },
    { name: "Stake", cell: (validator) => nro(power(validator)), style: "number" },
    { name: "Trust score", cell: trust, style: "number" },
  ];
  const byStake = (shard.now?.validators ?? []).toSorted((a, b) => Number(power(b) - power(a)));
  return card(
    "Validators",
    table(byStake, ({ address }) => address, columns, "No validator is registered."),
    note("The trust score is the share of a validator's last 100 blocks that hold its vote."),
  );
}

/** @type {(shard: Shard, validator: Validator) => Element} */
export function validatorFacts(shard, validator) {
  const facts = {
    Name: validator.name && userText(validator.name),
    Now: standing(shard, validator),
    "Own stake": nro(validator.stake),
    Delegated: `${nro(validator.delegated)}, from ${plural(validator.delegators, "account")}`,
    Unbonding: validator.unbonding !== "0" && nro(validator.unbonding),
    Commission: `${validator.commission_bps / 100}%`,
    "Blocks proposed": count(validator.blocks_proposed),
    "Trust score": trust(validator),
  };
  return card("Validator", factList(facts), note(link(to.shard(shard.id), `All validators of shard ${shard.id}`)));
}
