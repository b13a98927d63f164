// Tables. On a narrow screen each row becomes a block of labelled cells, so that no column is out of sight.

import { html } from "./dom.js";
import { note } from "./widgets.js";

/** @import { Child } from "./dom.js" */

/**
 * @template Item
 * @typedef {object} Column
 * @property {string} name
 * @property {(item: Item) => Child} cell
 * @property {"number" | "short" | "wide"} [style] on a phone, a cell has half a line unless it is short or wide
 */

/**
 * The roles are spelled out, since browsers drop a table's own when its layout changes.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item, index: number) => string | number} key
 * @param {Column<Item>[]} columns
 * @param {string} whenEmpty
 */
export function table(items, key, columns, whenEmpty) {
  if (items.length === 0) return note(whenEmpty);
  const names = columns.map(({ name, style }) =>
    html("th", { role: "columnheader", scope: "col", class: style }, name),
  );
  const rows = items.map((item, index) => {
    const cells = columns.map(({ name, cell, style }) =>
      html("td", { role: "cell", class: style, "data-label": name }, cell(item)),
    );
    return html("tr", { role: "row", "data-key": key(item, index) }, ...cells);
  });
  return html(
    "table",
    { role: "table" },
    html("thead", { role: "rowgroup" }, html("tr", { role: "row" }, ...names)),
    html("tbody", { role: "rowgroup" }, ...rows),
  );
}
