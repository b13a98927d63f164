// Keeps the page up to date. The search lives in the URL's fragment, so that a result can be linked.

import * as api from "./api.js";
import { dashboard } from "./dashboard.js";
import { details } from "./details.js";
import { byId, html, show } from "./dom.js";
import { badge, route } from "./widgets.js";

const REFRESH_MS = 1000;

const input = /** @type {HTMLInputElement} */ (byId("query"));
const searched = () => new URLSearchParams(location.hash.slice("#/".length)).get("q")?.trim() ?? "";
const warning = (/** @type {string} */ text) => html("p", { class: "warning" }, text);

let newestRefresh = 0;

async function refresh() {
  const [turn, query] = [++newestRefresh, searched()];
  try {
    const health = await api.health();
    const [overview, found] = await Promise.all([dashboard(health), query && details(query, health)]);
    if (turn !== newestRefresh) return;
    document.title = `Shard ${health.shard} · NeuroChain`;
    show("node", html("bdi", {}, health.network), ` · shard ${health.shard} `, badge(health.status));
    show("alert", health.reason ? warning(`This node is ${health.status}: ${health.reason}`) : "");
    show("detail", found);
    show("dashboard", ...overview);
  } catch (error) {
    if (turn !== newestRefresh) return;
    const cause = error instanceof Error ? error.message : String(error);
    show("node", badge("unreachable"));
    show("alert", warning(`The node does not answer (${cause}). What is shown is out of date.`));
  }
  const timer = setInterval(() => {
    if (document.hidden && turn === newestRefresh) return;
    clearInterval(timer);
    if (turn === newestRefresh) void refresh();
  }, REFRESH_MS);
}

function navigate() {
  input.value = searched();
  scrollTo(0, 0);
  void refresh();
}

byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = route(input.value.trim());
});
addEventListener("hashchange", navigate);
navigate();
