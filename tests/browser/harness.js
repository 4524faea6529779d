/** Starts a server and a browser, and reads the page as a user would. */
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import path from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const DESKTOP = { width: 1440, height: 900 };
export const PHONE = { width: 390, height: 844 };

export const DARK_PHONE = { viewport: PHONE, colorScheme: "dark" };
export const STEPS =
  "embedding positions qkv scores mask softmax sum merge residual ffn predictions".split(" ");

/** The headless shell is first: it builds no window around each tab, and so is far quicker. */
const BROWSERS = [
  "chromium-headless-shell",
  "google-chrome-stable",
  "chromium",
  "chromium-browser",
];
const OFFLINE = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];
/** Test files run side by side, so a browser's helper threads only add work. */
const FEW_THREADS = [
  "--disable-software-rasterizer",
  "--num-raster-threads=1",
  "--js-flags=--single-threaded",
];

/** The path that the variable gives, or else that of the first of these programs on PATH. */
export function findBrowser(variable, names) {
  const folders = process.env.PATH.split(path.delimiter);
  const candidates = names.flatMap((name) => folders.map((folder) => path.join(folder, name)));
  const found = process.env[variable] || candidates.find(existsSync);
  assert(found, `No ${names[0]} is on PATH. Install it, or set ${variable} to its path.`);
  return found;
}

export const launchBrowser = () =>
  chromium.launch({
    executablePath: findBrowser("CHROMIUM", BROWSERS),
    args: [...OFFLINE, ...FEW_THREADS],
  });

export const PROGRAM = process.env.ATTND ?? path.join(ROOT, "build/attnd");

/** `models` maps names to sources. */
export async function startServer(models, ...flags) {
  const named = Object.entries(models).flatMap((entry) => ["--model", entry.join("=")]);
  const child = spawn(PROGRAM, ["--port", "0", "--serve-weights", ...named, ...flags], {
    stdio: ["ignore", "ignore", "pipe"],
  });
  const exited = once(child, "exit");
  const log = [];
  const url = await new Promise((resolve, reject) => {
    createInterface(child.stderr).on("line", (line) => {
      log.push(line);
      if (line.includes("listening on ")) resolve(line.match(/http:\S+/)[0]);
    });
    exited.then(() => reject(new Error(`The server stopped:\n${log.join("\n")}`)), reject);
  });
  return {
    url,
    async post(route, body) {
      const response = await fetch(url + route, { method: "POST", body: JSON.stringify(body) });
      return response.json();
    },
    async stop() {
      child.kill();
      await exited;
    },
  };
}

/**
 * A fresh tab. `check` and `close` fail the test if a script threw, the page broke its
 * Content-Security-Policy, or it asked another host for anything.
 */
export async function newTab(browser, server, options = {}) {
  const context = await browser.newContext({
    viewport: DESKTOP,
    reducedMotion: "reduce", // or the page repaints all the while that it waits
    permissions: ["clipboard-read", "clipboard-write"],
    ...options,
  });
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => {
    const isHttpStatus = message.text().startsWith("Failed to load resource");
    if (message.type() === "error" && !isHttpStatus) faults.push(message.text());
  });
  page.on("request", (request) => {
    const url = request.url();
    if (url.startsWith("http") && !url.startsWith(server.url)) faults.push(`Fetched ${url}`);
  });
  const check = () => assert.deepEqual(faults.splice(0), []);
  return { page, check, close: () => context.close().then(check) };
}

/**
 * Runs in the page: goes to a fragment if given one, and returns once the view is drawn.
 * Playwright's own waits poll, up to half a second apart.
 */
async function untilDrawn(fragment = location.hash.slice(1)) {
  if (location.hash.slice(1) !== fragment) {
    location.hash = fragment;
    await new Promise((resolve) => addEventListener("hashchange", resolve, { once: true }));
  }
  const view = document.getElementById("view");
  await new Promise((resolve, reject) => {
    const check = () => view.ariaBusy === "false" && resolve();
    new MutationObserver(check).observe(view, { attributeFilter: ["aria-busy"] });
    setTimeout(() => reject(new Error(`${location.href} is still not drawn.`)), 60_000);
    check();
  });
}

export const settled = (page) => page.evaluate(untilDrawn);

export async function visit(page, server, state = {}) {
  const fragment = new URLSearchParams(state).toString();
  if (!page.url().startsWith(server.url)) await page.goto(`${server.url}/#${fragment}`);
  await page.evaluate(untilDrawn, fragment);
}

/** Types into a box, and waits for the picture to follow. Another box may hold the same text. */
export async function type(page, selector, text) {
  const outdated = await page.$eval(
    selector,
    (box, typed) => box.value !== typed && location.hash,
    text,
  );
  await page.fill(selector, text);
  await page.waitForFunction(
    ([typed, old]) =>
      location.hash !== old &&
      [...new URLSearchParams(location.hash.slice(1)).values()].includes(typed),
    [text, outdated],
  );
  await settled(page);
}

export async function click(page, selector) {
  await page.click(selector);
  await settled(page);
}

export async function choose(page, selector, value) {
  await page.selectOption(selector, String(value));
  await settled(page);
}

export async function reload(page) {
  await page.reload();
  await settled(page);
}

export async function back(page) {
  await page.goBack();
  await settled(page);
}

/** Runs in the page: all that it shows of its state, a line for each element. */
function readPicture() {
  // After an error, what is left of the earlier results is dimmed, and is no part of the state.
  const error = document.querySelector("main .error");
  const parts = error
    ? "#prompt textarea, #model"
    : "#prompt *, #controls *, #notices *, #view *, #composer *";
  const passing = ".cursor, .faded ~ .links *, .reply, .reply-status";
  const lines = [...document.querySelectorAll(parts)]
    .filter((element) => !element.matches(passing) && element.checkVisibility())
    .map((element) => {
      const attributes = [...element.attributes]
        .filter(({ name, value }) => !["tabindex", "value"].includes(name) && value !== "")
        .map(({ name, value }) => `${name}=${value.replace(/(hatch|ramp)-\d+| faded/, "")}`);
      const text =
        element.childElementCount === 0 && !element.matches("textarea") ? element.textContent : "";
      const live = [element.value, element.checked, element.open, element.toDataURL?.()];
      return [element.tagName, ...attributes.sort(), text, ...live].join(" ");
    });
  return [error?.textContent, ...lines];
}

export async function assertSameAfterReload(page, story = "") {
  const before = await page.evaluate(readPicture);
  await reload(page);
  const after = await page.evaluate(readPicture);
  const at = before.findIndex((line, i) => line !== after[i]);
  assert.equal(
    after[at],
    before[at],
    `${story}\n${page.url()}\nwas: ${before[at]}\nnow: ${after[at]}`,
  );
  assert.equal(after.length, before.length, story);
}

export const stateOf = (page) =>
  page.evaluate(() => Object.fromEntries(new URLSearchParams(location.hash.slice(1))));

export const focusedId = (page) => page.evaluate(() => document.activeElement.id);

export const texts = (page, selector) => page.locator(selector).allTextContents();

export const toNumber = (text) =>
  Number(text.replaceAll("−", "-").replace("%", "e-2").replace("<", ""));

/** Moves the pointer to a heat map's cell, and returns the value that the tooltip gives. */
export async function pointAt(page, chart, [rows, columns], row, column) {
  const { x, y, width, height } = await page.evaluate((selector) => {
    const plot = document.querySelector(selector);
    plot.scrollIntoView({ block: "center" });
    const { width: across, height: down } = plot.getBBox();
    const { e: left, f: top } = plot.getScreenCTM();
    return { x: left, y: top, width: across, height: down };
  }, `${chart} .plot`);
  await page.mouse.move(x + ((column + 0.5) * width) / columns, y + ((row + 0.5) * height) / rows);
  const text = await page.textContent("#tooltip strong");
  return text === "blocked" ? text : toNumber(text);
}

export function assertNear(actual, expected, tolerance = 1e-4) {
  assert(Math.abs(actual - expected) <= tolerance, `${actual} is not ${expected}`);
}

/** Compares the corners and the middle of a heat map with the API's matrix. */
export async function assertShows(page, chart, matrix, isBlocked = () => false) {
  const shape = [matrix.length, matrix[0].length];
  const [bottom, right] = shape.map((size) => size - 1);
  const cells = [
    [0, 0],
    [0, right],
    [bottom, 0],
    [bottom, right],
    [bottom >> 1, right >> 1],
  ];
  for (const [row, column] of cells) {
    const shown = await pointAt(page, chart, shape, row, column);
    if (isBlocked(row, column)) assert.equal(shown, "blocked");
    else assertNear(shown, matrix[row][column]);
  }
}

export async function clickCell(page, ...cell) {
  await pointAt(page, ...cell);
  await page.mouse.down();
  await page.mouse.up();
}

/** The element's top must be in the window, and not under anything else. */
export async function assertInSight(page, selector) {
  const isInSight = await page.$eval(selector, (element) => {
    const { left, top, width, height } = element.getBoundingClientRect();
    const x = left + width / 2;
    return element.contains(document.elementFromPoint(x, top + Math.min(height / 2, 12)));
  });
  assert(isInSight, `${selector} is out of sight`);
}

export async function assertFitsWidth(page) {
  const excess = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
  assert(excess <= 0, `${page.url()} is ${excess} pixels too wide`);
}
