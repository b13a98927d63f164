// The page in Chromium, used as a person uses it.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, afterEach } from "node:test";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";
import { PATIENCE_MS } from "./devnet.js";

/** @import { Locator, Page } from "playwright-core" */
/** @import { Devnet } from "./devnet.js" */

export const MARKUP = `<img src=x onerror="document.title='run'"><b>rent</b> &amp; \u202ebills`;

const DESKTOP = { width: 1200, height: 800 };
const PHONE = { width: 390, height: 800 };
const SOURCE = fileURLToPath(new URL("../../../shard-node/src/api/explorer", import.meta.url));
/** What the browser itself says of a node that is down, refuses, or lacks CORS. */
const FAILED_REQUEST = /^Failed to load resource|blocked by CORS policy/;
const QUIET = ["--disable-gpu", "--disable-quic"];

/**
 * Each test fails if the page has thrown, broken its policy, or asked anyone but its own host and the devnet.
 * @param {Devnet} devnet
 * @param {string} url
 */
export async function openExplorer(devnet, url) {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: QUIET });
  after(() => browser.close());
  const page = await browser.newPage({ viewport: DESKTOP, timezoneId: "Asia/Tokyo" });
  page.setDefaultTimeout(PATIENCE_MS);
  const explorer = new Explorer(page);

  const { faults } = explorer;
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => FAILED_REQUEST.test(message.text()) || faults.push(message.text()));
  page.on("request", (request) => {
    const nodes = request.resourceType() === "fetch" ? devnet.layout.nodes.map(({ http }) => `${http}/`) : [];
    if (![...explorer.hosts, ...nodes].some((base) => request.url().startsWith(base))) faults.push(request.url());
  });
  afterEach(() => assert.deepEqual(faults.splice(0), []));
  if (process.env.FROM_SOURCE) {
    await page.route(/\/explorer\/.*\.(js|css)$/, (route) =>
      route.fulfill({
        path: join(
          SOURCE,
          route
            .request()
            .url()
            .replace(/.*\/explorer\//, ""),
        ),
      }),
    );
  }
  await explorer.open(url);
  return explorer;
}

class Explorer {
  /** @type {Set<string>} */
  hosts = new Set();
  /** @type {string[]} */
  faults = [];

  /** @param {Page} page */
  constructor(page) {
    this.page = page;
    this.main = page.getByRole("main");
    this.alert = page.getByRole("alert");
  }

  /**
   * Loads the page anew.
   * @param {string} url
   */
  async open(url) {
    this.hosts.add(new URL(".", url).href);
    await this.page.goto("about:blank");
    const response = await this.page.goto(url);
    await this.page.getByRole("heading", { level: 1 }).waitFor();
    return response;
  }

  /** @param {string} query */
  async search(query) {
    await this.page.getByRole("searchbox").fill(query);
    await this.page.getByRole("searchbox").press("Enter");
  }

  /**
   * Takes the pointer away afterwards, since a list under it stands still.
   * @param {Locator} within
   * @param {string | RegExp} name
   */
  async follow(within, name) {
    await within.getByRole("link", { name, exact: true }).first().click();
    await this.page.mouse.move(0, 0);
  }

  /** @param {string} name */
  card = (name) => this.page.getByRole("region", { name, exact: true });

  /** @type {(card: string, text: string | RegExp) => Locator} */
  row = (card, text) => this.card(card).getByRole("row").filter({ hasText: text });

  /** @param {string} name */
  heading = (name) => this.shows(this.page.getByRole("heading", { level: 1, name, exact: true }));

  /**
   * Waits until one element has all the texts, and says what the page showed if none does.
   * @param {Locator | string} within a string names a card
   * @param {(string | RegExp)[]} texts
   */
  async shows(within, ...texts) {
    const start = typeof within === "string" ? this.card(within) : within;
    try {
      await texts
        .reduce((found, hasText) => found.filter({ hasText }), start)
        .first()
        .waitFor();
    } catch {
      assert.fail(`${start} does not show ${texts.join(" and ")}. The page shows:\n${await this.main.innerText()}`);
    }
  }

  /**
   * Checks that nothing is cut off, at both widths. Screenshots go to the folder in SCREENSHOTS.
   * @param {string} name
   */
  async fits(name) {
    for (const size of [PHONE, DESKTOP]) {
      await this.page.setViewportSize(size);
      assert.deepEqual(await this.page.evaluate(cutOff), [], `${name} at ${size.width} px`);
      const folder = process.env.SCREENSHOTS;
      if (folder) await this.page.screenshot({ path: join(folder, `${name}-${size.width}.png`), fullPage: true });
    }
  }
}

/** Runs in the page. */
function cutOff() {
  const parts = [...document.querySelectorAll("body, .card, td:not(:empty), dd, h1")];
  const isCut = (/** @type {Element} */ part) =>
    !part.checkVisibility() ||
    part.scrollWidth > part.clientWidth + 1 ||
    part.getBoundingClientRect().right > innerWidth;
  return parts.filter(isCut).map((part) => `${part.nodeName} ${part.textContent.slice(0, 60)}`);
}

/** As the page abbreviates an address. @param {{address: string}} owner */
export const short = ({ address }) => `${address.slice(0, 9)}…${address.slice(address.endsWith(".node") ? -9 : -6)}`;

/** @param {number} ms */
export const utc = (ms) => new Date(ms).toISOString().replace("T", " ").replace(/\..*/, " UTC");
