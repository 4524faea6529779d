/** The viewer on published checkpoints: the longest input, and a screenshot of every view. */
import assert from "node:assert/strict";
import path from "node:path";
import { after, before, describe, test } from "node:test";
import * as ui from "./harness.js";

const MODELS = {
  "bert-base-uncased": "google-bert/bert-base-uncased",
  gpt2: "openai-community/gpt2",
  "t5-small": "google-t5/t5-small",
};
const FOLDER = process.env.SCREENSHOTS ?? path.join(ui.ROOT, "build/screenshots");

const SCENES = {
  explore: { layer: 4, head: 3, kind: "cross" },
  sorted: { sort: "entropy", words: true, hideSpecial: true, kind: "decoder" },
  ...Object.fromEntries(ui.STEPS.map((step) => [step, { view: "computation", step }])),
  experiment: { view: "experiment", padding: "1", blocked: "4-2,5-3", off: "0-1,3-4" },
  attribution: { view: "attribution" },
  circuits: { view: "circuits", patching: "gradient" },
  generate: { view: "generate" },
  api: { view: "api" },
};
const SCREENS = {
  "desktop-light": { viewport: ui.DESKTOP, colorScheme: "light" },
  "desktop-dark": { viewport: ui.DESKTOP, colorScheme: "dark" },
  "phone-light": { viewport: ui.PHONE, colorScheme: "light" },
  "phone-dark": { viewport: ui.PHONE, colorScheme: "dark" },
};

let browser, server;

const shoot = (page, name, fullPage = true) =>
  page.screenshot({ path: path.join(FOLDER, `${name}.png`), fullPage });

describe("the viewer on published checkpoints", () => {
  before(async () => {
    [browser, server] = await Promise.all([ui.launchBrowser(), ui.startServer(MODELS)]);
  });
  after(() => Promise.all([browser?.close(), server?.stop()]));

  test("BERT-base at 512 tokens downloads under 2 MB, and can be worked with", async (t) => {
    const { page, close } = await ui.newTab(browser, server);
    await page.addInitScript(() => {
      window.longestTask = 0;
      new PerformanceObserver((list) => {
        window.longestTask = Math.max(
          window.longestTask,
          ...list.getEntries().map((e) => e.duration),
        );
      }).observe({ type: "longtask" });
    });
    const text = "The quick brown fox jumps over the lazy dog. ".repeat(51);
    await ui.visit(page, server, { text, layer: 2, head: 0 });
    assert.equal(await page.textContent("#token-count"), "512 tokens");
    assert.equal(await page.locator(".tile").count(), 144);

    // Everything, the page's own files and the open head included, before any compression.
    const bytes = await page.evaluate(() =>
      performance.getEntries().reduce((sum, entry) => sum + (entry.decodedBodySize ?? 0), 0),
    );
    assert(bytes > 512 * 512 * 4 && bytes < 2e6, `${bytes} bytes`);
    assert((await page.locator("#view *").count()) < 4000, "Cells must not each be an element.");
    await shoot(page, "bert-512");

    await ui.click(page, "#tile-3-5");
    await page.focus("#head-map");
    for (const key of ["Shift+ArrowDown", "Shift+ArrowRight", "ArrowLeft"])
      await page.keyboard.press(key);
    const select = { layers: [3], heads: [5], positions: [10] };
    const { attention } = await server.post("/v1/forward", { text, select, return: ["attention"] });
    ui.assertNear(ui.toNumber(await page.textContent("#tooltip strong")), attention[0][0][0][0][9]);
    await page.selectOption("#sort", "induction");
    await ui.settled(page);
    await shoot(page, "bert-512-sorted");

    const longest = await page.evaluate(() => window.longestTask);
    t.diagnostic(`${bytes} bytes; the longest task on the page's thread took ${longest} ms`);
    await close();
  });

  test("the README's picture", async () => {
    const { page, close } = await ui.newTab(browser, server, {
      viewport: { width: 1360, height: 1130 },
    });
    await ui.visit(page, server, { layer: 8, head: 10, hideSpecial: true, words: true });
    await ui.pointAt(page, "#head-map", [14, 14], 9, 1);
    await shoot(page, "readme", false);
    await close();
  });

  for (const [screen, options] of Object.entries(SCREENS)) {
    for (const model of Object.keys(MODELS)) {
      test(`every view of ${model}, ${screen}`, async () => {
        const { page, close } = await ui.newTab(browser, server, options);
        for (const [scene, state] of Object.entries(SCENES)) {
          await ui.visit(page, server, { model, ...state });
          await shoot(page, `${model}-${scene}-${screen}`);
          assert.deepEqual(await ui.texts(page, ".error:visible"), []);
          await ui.assertFitsWidth(page);
        }
        await close();
      });
    }
  }
});
