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

/** A test with a tab of its own, opened on a state. */
export function inTab(name, state, body, options) {
  test(name, async () => {
    const { page, close } = await ui.newTab(browser, server, options);
    await ui.visit(page, server, state);
    await body(page);
    await close();
  });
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
