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

const BROWSERS = ["google-chrome-stable", "chromium", "chromium-browser"];
const OFFLINE = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

export function launchBrowser() {
  const folders = process.env.PATH.split(path.delimiter);
  const candidates = BROWSERS.flatMap((name) => folders.map((folder) => path.join(folder, name)));
  const executablePath = process.env.CHROMIUM || candidates.find(existsSync);
  assert(executablePath, "No Chromium is on PATH. Install one, or set CHROMIUM to its path.");
  return chromium.launch({ executablePath, args: OFFLINE });
}

/** `models` maps names to sources. */
export async function startServer(models, ...flags) {
  const program = process.env.ATTND ?? path.join(ROOT, "build/attnd");
  const named = Object.entries(models).flatMap((entry) => ["--model", entry.join("=")]);
  const child = spawn(program, ["--port", "0", ...named, ...flags], {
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
 * A fresh tab. Closing it fails the test if a script threw, the page broke its
 * Content-Security-Policy, or it asked another host for anything.
 */
export async function newTab(browser, server, options = {}) {
  const context = await browser.newContext({
    viewport: DESKTOP,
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
  async function close() {
    await context.close();
    assert.deepEqual(faults, []);
  }
  return { page, close };
}

export const settled = (page) =>
  page.waitForSelector('#view[aria-busy="false"]', { state: "attached" });

/** Runs in the page, and returns once the viewer has heard of the change. */
function goToFragment(fragment) {
  if (location.hash.slice(1) === fragment) return;
  location.hash = fragment;
  return new Promise((resolve) => addEventListener("hashchange", () => resolve(), { once: true }));
}

export async function visit(page, server, state = {}) {
  const fragment = new URLSearchParams(state).toString();
  if (!page.url().startsWith(server.url)) await page.goto(`${server.url}/#${fragment}`);
  else await page.evaluate(goToFragment, fragment);
  await settled(page);
}

/** Types into a box, and waits for the picture to follow. */
export async function type(page, selector, text) {
  await page.fill(selector, text);
  await page.waitForFunction(
    (typed) => [...new URLSearchParams(location.hash.slice(1)).values()].includes(typed),
    text,
  );
  await settled(page);
}

export async function click(page, selector) {
  await page.click(selector);
  await settled(page);
}

export const texts = (page, selector) => page.locator(selector).allTextContents();

export const toNumber = (text) => Number(text.replaceAll("−", "-").replace("%", "e-2"));

/** Moves the pointer to a heat map's cell, and returns the value that the tooltip gives. */
export async function pointAt(page, chart, [rows, columns], row, column) {
  const plot = page.locator(`${chart} .plot`);
  await plot.evaluate((element) => element.scrollIntoView({ block: "center" }));
  const { x, y, width, height } = await plot.boundingBox();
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

export async function assertFitsWidth(page) {
  const excess = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
  assert(excess <= 0, `${page.url()} is ${excess} pixels too wide`);
}
