/** A short pass through every view in Firefox, which Playwright drives only in a build of its own. */
import assert from "node:assert/strict";
import { mkdtemp, readdir, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { after, afterEach, before, describe, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import puppeteer from "puppeteer-core";
import * as ui from "./harness.js";
import { CHAT, fixtures, TEXT } from "./suite.js";

let browser, server, page, downloads;
const faults = [];

const textOf = (selector) => page.$eval(selector, ({ textContent }) => textContent);

describe("the viewer in Firefox", { timeout: 600_000 }, () => {
  before(async () => {
    downloads = await mkdtemp(path.join(tmpdir(), "attnd-"));
    server = await ui.startServer(fixtures("bert", "gpt2", "t5"), ...CHAT);
    browser = await puppeteer.launch({
      browser: "firefox",
      executablePath: ui.findBrowser("FIREFOX", ["firefox-esr", "firefox"]),
      extraPrefsFirefox: { "browser.download.folderList": 2, "browser.download.dir": downloads },
      defaultViewport: ui.DESKTOP,
      timeout: 120_000,
    });
    page = await browser.newPage();
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  });
  afterEach(() => assert.deepEqual(faults.splice(0), []));
  after(async () => {
    await Promise.all([browser?.close(), server?.stop()]);
    await rm(downloads, { recursive: true });
  });

  test("follows typing, shows the API's weights, and goes back", async () => {
    await ui.visit(page, server, { text: "the cats" });
    await page.click("#source");
    await page.keyboard.type(" sat\n");
    await ui.settled(page);
    await ui.click(page, "#tile-1-1");
    await page.$eval("#head-map", (chart) => chart.focus());
    await page.keyboard.press("ArrowUp");
    const { attention, pieces } = await server.post("/v1/forward", { text: "the cats sat" });
    const row = pieces[0].indexOf("sat") - 1;
    ui.assertNear(ui.toNumber(await textOf("#tooltip strong")), attention[1][0][1][row][0]);
    await ui.assertSameAfterReload(page);
    await page.evaluate(
      () =>
        new Promise((done) => {
          addEventListener("popstate", () => done());
          history.back();
        }),
    );
    await ui.settled(page);
    assert.equal(await textOf("#head-card h2"), "Layer 0, head 0");
  });

  test("streams the API's tokens", async () => {
    const state = { view: "generate", model: "gpt2", text: TEXT, length: 6 };
    await ui.visit(page, server, { ...state, plain: true });
    const body = { model: "gpt2", text: TEXT, max_new_tokens: 6 };
    const { results } = await server.post("/v1/generate", body);
    assert.equal(await textOf("#generated-text"), results[0].text);

    await ui.click(page, "#form-chat");
    await page.type("#draft", `${TEXT}\n`);
    await ui.settled(page);
    const messages = [{ role: "user", content: TEXT }];
    const chat = await server.post("/v1/generate", { ...body, text: null, messages });
    assert.equal(await textOf("#answer-text"), chat.results[0].text);
  });

  test("saves a picture", async () => {
    await ui.visit(page, server, {});
    await page.click('#head-card [aria-label="Save as PNG"]');
    const read = async () => {
      const [name] = (await readdir(downloads)).filter((file) => file.endsWith(".png"));
      return name ? readFile(path.join(downloads, name), "latin1") : "";
    };
    while (!(await read()).includes("IEND")) await setTimeout(50);
    assert.match(await read(), /^.PNG/);
  });

  test("sends a request from the API view", async () => {
    await ui.visit(page, server, { view: "api", routes: "mask" });
    await page.click("#route-mask .primary");
    await page.waitForSelector("#reply-mask", { visible: true });
    assert.equal(await textOf("#route-mask .reply-status"), "200 OK");
  });

  for (const [screen, viewport] of Object.entries({ wide: ui.DESKTOP, narrow: ui.PHONE })) {
    test(`draws every view, ${screen}`, async () => {
      await page.setViewport(viewport);
      await ui.visit(page, server, { model: "t5", kind: "cross", step: "softmax", length: 4 });
      for (const id of await page.$$eval("#tabs a", (tabs) => tabs.map((tab) => tab.id))) {
        await ui.click(page, `#${id}`);
        assert.equal(await page.$("main .error"), null, id);
        assert(await page.$("#view :is(.chart, .route)"), id);
        await ui.assertFitsWidth(page);
      }
    });
  }
});
