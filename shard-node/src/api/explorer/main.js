// Keeps the page up to date, and takes it from view to view.

import { Silence } from "./data/api.js";
import { Network } from "./data/network.js";
import { showFrame } from "./frame.js";
import { byId, html, show } from "./parts/dom.js";
import { parse, search } from "./routes.js";
import { explain, failureView } from "./views/failure.js";
import { destination } from "./views/index.js";

/** @import { Shard } from "./data/shard.js" */
/** @import { View } from "./data/types.js" */

const REFRESH_MS = 1000;
/** A larger network is surveyed less often. */
const SURVEYS_PER_SECOND = 8;
/** How long the first view waits for shards that are slow to answer. */
const FIRST_SURVEY_MS = 700;

const input = /** @type {HTMLInputElement} */ (byId("query"));
const live = /** @type {HTMLInputElement} */ (byId("live"));

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Waits for the next refresh, of which there is none while the page is hidden or paused.
 * @param {number} ms
 */
async function nextTurn(ms) {
  await sleep(ms);
  while (document.hidden || !live.checked) await sleep(REFRESH_MS / 4);
}

/** @param {View} view */
function present({ title, content }) {
  document.title = `${title} · NeuroChain`;
  show("view", ...content);
}

async function loadNetwork() {
  for (;;) {
    try {
      return await Network.load();
    } catch (error) {
      present(failureView(error instanceof Silence ? new Silence(`this node ${error.message}`) : error, "", []));
      await nextTurn(REFRESH_MS);
    }
  }
}

const network = await loadNetwork();

/** @param {Shard} shard */
async function keepSurveying(shard) {
  for (;;) {
    await nextTurn(REFRESH_MS * Math.max(network.shards.length / SURVEYS_PER_SECOND, 1));
    await shard.survey();
  }
}

let newestVisit = 0;
/** The shard whose block a searched height means. */
let currentShard = network.home;

/**
 * Shows what the URL asks for, and refreshes it until the next visit.
 * @param {boolean} takesFocus
 */
async function visit(takesFocus) {
  const turn = ++newestVisit;
  // Release 0.1.0 linked to a search as `#/q=TEXT`.
  const oldSearch = new URLSearchParams(parse(location.hash).path).get("q");
  if (oldSearch !== null) history.replaceState(null, "", search(oldSearch, network.home.id));
  const { subject, shards, load } = destination(network, location.hash);
  const shard = shards.length === 1 ? shards[0] : undefined;
  currentShard = shard ?? network.home;
  // Nothing of the last view may stand under the new URL.
  present({ title: "Loading", content: [html("p", { class: "loading" }, "Loading…")] });
  showFrame(network, shard);
  scrollTo(0, 0);

  /** @type {View | undefined} */
  let loaded;
  for (let isFirst = true; turn === newestVisit; isFirst = false) {
    const [result] = loaded?.isFinal ? [] : await Promise.allSettled([load()]);
    if (turn !== newestVisit) return;
    const failure = result?.status === "rejected" ? explain(result.reason) : undefined;
    const isStale = loaded !== undefined && failure?.isPassing === true;
    if (result && !isStale) {
      loaded = result.status === "fulfilled" ? result.value : undefined;
      present(result.status === "fulfilled" ? result.value : failureView(result.reason, subject, shards));
    }
    byId("view").classList.toggle("stale", isStale);
    showFrame(network, shard, isStale ? failure?.text : undefined);
    if (isFirst && takesFocus && document.activeElement === document.body) document.querySelector("h1")?.focus();
    await nextTurn(REFRESH_MS);
  }
}

/** The next view's heading gets the focus, so that a screen reader says where the link has led. */
function navigate() {
  if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
  if (!live.checked) network.shards.forEach((shard) => void shard.survey());
  void visit(true);
}

byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  const hash = search(input.value, currentShard.id);
  input.value = "";
  if (hash !== location.hash) history.pushState(null, "", hash);
  navigate();
});
byId("skip").addEventListener("click", (event) => {
  event.preventDefault();
  document.querySelector("h1")?.focus();
});
addEventListener("hashchange", navigate);

await Promise.race([Promise.all(network.shards.map((shard) => shard.survey())), sleep(FIRST_SURVEY_MS)]);
network.shards.forEach((shard) => void keepSurveying(shard));
void visit(false);
