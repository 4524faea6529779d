/** What the tests of one file share: a browser, and a server with the fixture models. */
import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import path from "node:path";
import { after, before, describe, test } from "node:test";
import { promisify } from "node:util";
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
export const FIXTURES = path.join(ui.ROOT, "tests/fixtures/models");
export const fixtures = (...names) =>
  Object.fromEntries(names.map((name) => [name, path.join(FIXTURES, name)]));
/** Flags that make a chat model of every decoder. */
export const CHAT = ["--chat-template", path.join(ui.ROOT, "tests/browser/chat_template.jinja")];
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
  await page.evaluate(() => document.getElementById("toast").replaceChildren());
  await page.click(button);
  await page.waitForSelector("#toast span");
  return page.evaluate(() => navigator.clipboard.readText());
}

/** What the command behind a "Copy as curl" prints. */
export async function curled(page, owner) {
  const command = await copied(page, `${owner} >> text=Copy as curl`);
  return (await promisify(execFile)("sh", ["-c", command])).stdout;
}

/**
 * Makes each stream of /v1/generate stop after some events, until the page calls `releaseTail` or
 * `breakTail`. `streams` counts them.
 */
export const holdStreams = (page, count) =>
  page.evaluate((held) => {
    const realFetch = fetch;
    window.streams = 0;
    window.fetch = async (route, options) => {
      if (!options.body?.includes('"stream":true')) return realFetch(route, options);
      window.streams++;
      const events = (await (await realFetch(route, options)).text()).split(/(?<=\n\n)/);
      const body = new ReadableStream({
        start(controller) {
          controller.enqueue(events.slice(0, held).join(""));
          window.breakTail = () => controller.error(new TypeError("network error"));
          window.releaseTail = () => {
            window.fetch = realFetch;
            controller.enqueue(events.slice(held).join(""));
            controller.close();
          };
        },
      });
      return new Response(body.pipeThrough(new TextEncoderStream()));
    };
  }, count);

/** A test on a server of its own, which is given to it beside the page. */
export function onServer(name, [models, ...flags], body) {
  test(name, async (t) => {
    const own = await ui.startServer(models, ...flags);
    t.after(own.stop);
    const { page, close } = await ui.newTab(browser, own);
    await body(page, own, t);
    await close();
  });
}

export async function download(page, button) {
  const [file] = await Promise.all([page.waitForEvent("download"), page.click(button)]);
  return readFile(await file.path());
}

/** Each part is a function that declares tests. */
export function suite(name, parts, names = NAMES, flags = []) {
  describe(name, () => {
    before(async () => {
      browser = await ui.launchBrowser();
      server = await ui.startServer(fixtures(...names), ...flags);
    });
    after(() => Promise.all([browser?.close(), server?.stop()]));
    for (const part of parts) describe(part.name, part);
  });
}
