/** What the tests of one file share: a browser, and a server with the fixture models. */
import { readFile } from "node:fs/promises";
import path from "node:path";
import { after, before, describe, test } from "node:test";
import * as ui from "./harness.js";

const NAMES = [
  "bert",
  "gpt2",
  "t5",
  "llama",
  "bert-sequence",
  "bert-bare",
  "marian",
  "bart",
  "bert-qa",
  "transfo-xl-pre",
  "reformer",
];
const MODELS = Object.fromEntries(
  NAMES.map((name) => [name, path.join(ui.ROOT, "tests/fixtures/models", name)]),
);
export const TEXT = "the cats sat on a mat";
export const TINY = { model: "tiny", tokens: [1, 2, 3, 4, 5, 2, 3] };

export let browser, server;
export const forward = (body) => server.post("/v1/forward", body);

/** Opening a tab is costly, so a test that ends well leaves its own for the next. */
let spareTab;

/** A test on a newly loaded page, opened on a state. With `options` it has a tab of its own. */
export function inTab(name, state, body, options) {
  test(name, async () => {
    const tab = (!options && spareTab) || (await ui.newTab(browser, server, options));
    if (!options) spareTab = null;
    const { page } = tab;
    await ui.visit(page, server, state);
    await body(page);
    if (options) return tab.close();

    await page.evaluate(() => [localStorage, sessionStorage].forEach((store) => store.clear()));
    await page.goto("about:blank");
    await page.unrouteAll();
    await page.mouse.move(0, 0);
    tab.check();
    spareTab = tab;
  });
}

export async function copied(page, button) {
  await page.click(button);
  await page.waitForSelector("#toast span");
  return page.evaluate(() => navigator.clipboard.readText());
}

export async function download(page, button) {
  const [file] = await Promise.all([page.waitForEvent("download"), page.click(button)]);
  return readFile(await file.path());
}

/** Each part is a function that declares tests. */
export function suite(name, parts) {
  describe(name, () => {
    before(async () => {
      browser = await ui.launchBrowser();
      server = await ui.startServer(MODELS);
    });
    after(() => Promise.all([browser?.close(), server?.stop()]));
    for (const part of parts) describe(part.name, part);
  });
}
