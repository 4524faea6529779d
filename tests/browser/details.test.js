/** The viewer where it is easily wrong: slow replies, long inputs, unusual models and the focus. */
import assert from "node:assert/strict";
import { test } from "node:test";
import * as ui from "./harness.js";
import { browser, download, forward, holdStreams, inTab, server, suite, TEXT } from "./suite.js";

const manyIds = (count) => Array.from({ length: count }, (_, i) => 3 + (i % 7));
const { focusedId, stateOf } = ui;

/** Does something while no reply to /v1/forward can arrive. */
async function whileHeld(page, work) {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  await page.route("**/v1/forward", (route) => released.then(() => route.continue()));
  await work();
  release();
  await ui.settled(page);
}

function slowReplies() {
  inTab("keeps every quick click", { view: "experiment", model: "tiny" }, async (page) => {
    await whileHeld(page, async () => {
      for (const id of ["off-0-0", "off-0-1", "padding-1", "padding-2", "padding-3", "padding-2"]) {
        await page.click(`#${id}`);
      }
      for (const key of [0, 4]) await ui.clickCell(page, "#experiment-map", [7, 7], 6, key);
    });
    const vector = String(await download(page, '#workbench [aria-label="Save as SVG"]'));
    for (const line of [
      "tiny, self-attention, layer 0, head 0",
      "padding at 1, 3",
      "blocked 6 → 0, 6 → 4",
      "switched off L0 H0, L0 H1",
    ]) {
      assert(vector.includes(`>${line}<`), line);
    }
  });

  inTab("counts every quick Next", { view: "computation", model: "tiny" }, async (page) => {
    await whileHeld(page, () => page.dblclick("#next"));
    assert.equal((await stateOf(page)).step, "qkv");
  });

  const state = { view: "generate", model: "gpt2", text: TEXT, length: 6 };
  inTab("shows tokens while the stream is still open", state, async (page) => {
    const labels = await ui.texts(page, "#stream .new");
    await holdStreams(page, 1);
    await page.click("text=Run again");
    await page.waitForSelector("#progress:has-text('1 token.')");
    assert.deepEqual(await ui.texts(page, "#stream .new"), labels.slice(0, 1));
    assert.equal(await page.textContent("#run"), "Stop");
    await page.evaluate(() => window.releaseTail());
    await ui.settled(page);
    assert.deepEqual(await ui.texts(page, "#stream .new"), labels);
  });

  inTab("sends an example each time", { view: "api" }, async (page) => {
    await page.click("#route-mask > summary");
    await page.click("#route-mask >> text=Send");
    await page.waitForSelector("#route-mask .reply");
    await page.route("**/v1/mask", (route) => route.fulfill({ json: { second: true } }));
    await page.click("#route-mask >> text=Send");
    await page.waitForSelector("#route-mask .reply:has-text('second')");
  });
}

function longInputs() {
  const steps = { view: "computation", model: "tiny", text: manyIds(300).join(" ") };
  inTab("opens a long list of tokens on the followed one", steps, async (page) => {
    await page.evaluate(() => new Promise(requestAnimationFrame));
    await ui.assertInSight(page, "#follow-299");
  });

  const ids = manyIds(300);
  const state = { model: "t5", ids: true, text: "3 4", target: ids.join(" "), kind: "decoder" };
  inTab("measures the open decoder head from all its weights", state, async (page) => {
    assert.match(await page.textContent("#overview"), /cannot be sorted/);
    assert.equal(await page.locator("#sort").count(), 0);
    const reply = await forward({
      model: "t5",
      tokens: [3, 4],
      target_tokens: ids,
      return: ["decoder_attention"],
      target_select: { layers: [0], heads: [0] },
    });
    const weights = reply.decoder_attention.flat(4).filter((weight) => weight > 0);
    const entropy = weights.reduce((sum, w) => sum - w * Math.log(w), 0) / ids.length;
    ui.assertNear(ui.toNumber(await page.textContent("[data-stat=entropy] dd")), entropy, 0.006);
  });

  const crowded = { model: "tiny", text: ids.join(" ") };
  inTab("gives positions on a crowded axis, and counts the lines", crowded, async (page) => {
    const labels = await ui.texts(page, "#head-map .row-label, #head-lines .token-label");
    assert(labels.length > 0);
    for (const label of labels) assert.equal(label, `${parseInt(label)}: ${ids[parseInt(label)]}`);
    assert.match(await page.textContent("#head-lines .tick"), /strongest \d+ of 90000 links/);
  });

  const prompt = { view: "generate", model: "tiny", text: manyIds(900).join(" "), length: 4 };
  inTab("keeps new tokens in sight after a long prompt", prompt, async (page) => {
    const [list, last, plot] = await Promise.all(
      ["#stream", "#new-3", "#generated-map .plot"].map((part) => page.locator(part).boundingBox()),
    );
    assert(last.y >= list.y && last.y + last.height <= list.y + list.height);
    assert(plot.height >= 4 * 12, `Four rows are ${plot.height} pixels high.`);
    assert.equal(await page.locator("#generated-map .row-label").count(), 4);
  });

  inTab("keeps the largest of the columns that share a pixel", {}, async (page) => {
    const pooled = await page.evaluate(async () => {
      const { Matrix, pool } = await import("/viewer/model/matrix.js");
      const no = -Infinity;
      const values = Float32Array.of(1, -9, 2, 3, 4, 0, 8, no, 0.5, 0, no, no, no, no);
      return [...pool(new Matrix(2, 7, values), 2, 3).values];
    });
    assert.deepEqual(pooled, [-9, 3, 8, 0.5, 0, -Infinity]);
  });
}

function unusualModels() {
  const state = { view: "generate", model: "gpt2", text: TEXT, length: 3, head: 99 };
  inTab("takes the mean of layers and heads until one is chosen", state, async (page) => {
    assert.equal(await page.textContent("#from-head :checked"), "Mean");
    const { results } = await server.post("/v1/generate", {
      model: "gpt2",
      text: TEXT,
      max_new_tokens: 3,
      return: ["attention"],
      reduce: { heads: "mean" },
    });
    const layers = results[0].attention.map(([[row]]) => row[0]);
    const rows = results[0].attention[0][0];
    const shown = await ui.pointAt(page, "#generated-map", [rows.length, rows[0].length], 0, 0);
    ui.assertNear(shown, layers.reduce((a, b) => a + b) / layers.length);
    await ui.visit(page, server, { ...state, oneHead: true });
    assert.equal(await page.textContent("#from-head :checked"), "1");
  });

  inTab("shows the chosen stack's own positions", {}, async (page) => {
    for (const [model, kind, site] of [
      ["marian", "self", "pos_embed"],
      ["bart", "cross", "decoder.pos_embed"],
    ]) {
      await ui.visit(page, server, {
        view: "computation",
        step: "positions",
        ids: true,
        model,
        kind,
      });
      const length = parseInt(await page.textContent("figure:has(#panel-own) .shape"));
      const tokens = manyIds(length);
      const reply = await forward({ model, tokens, target_tokens: tokens, activations: [site] });
      await ui.assertShows(page, "#panel-own", reply.activations[site][0]);
    }
  });

  const predicting = { view: "computation", step: "predictions", model: "gpt2" };
  inTab("tells predictions apart that are alike or unlikely", {}, async (page) => {
    const predictions = [
      [" the", 0.9],
      ["the", 3.4e-4],
      [" a", 1e-9],
    ].map(([label, prob], id) => ({ id, label, prob }));
    await page.route("**/v1/forward", async (route) => {
      const { logits } = await (await route.fetch()).json();
      await route.fulfill({ json: { predictions, logits } });
    });
    await ui.visit(page, server, predicting);
    assert.deepEqual(await ui.texts(page, "#predictions .bar-label"), ["␣the", "the", "a"]);
    assert.deepEqual(await ui.texts(page, "#predictions data"), ["90.0%", "0.03%", "<0.0001%"]);
  });

  const scaled = { view: "computation", model: "marian", ids: true };
  inTab("names scaled embeddings, gates and axes", scaled, async (page) => {
    assert.match(await page.textContent(".formula"), /E = table\[token\] × √\d+/);
    await ui.visit(page, server, { view: "computation", model: "llama", step: "ffn", layer: 1 });
    assert.match(await page.getAttribute("#panel-U", "aria-label"), /layer 1, The gate/);
    assert.match(await page.textContent(".formula"), /⊙/);
    await ui.click(page, "#step-mask");
    const titles = await ui.texts(page, "#panel-scores > g:not(.legend) .axis-title");
    assert.deepEqual(titles, ["Query", "Key"]);
  });
}

function focus() {
  const state = { view: "generate", model: "gpt2", text: TEXT, length: 3 };
  inTab("takes a number key by key, and then the next Tab or click", state, async (page) => {
    await page.click("#max_new_tokens", { clickCount: 3, position: { x: 12, y: 12 } });
    await page.keyboard.type("12");
    await page.keyboard.press("Tab");
    assert.equal(await focusedId(page), "temperature");
    await page.keyboard.type("0.05");
    await ui.settled(page);
    const { length, temperature } = await stateOf(page);
    assert.deepEqual([length, temperature], ["12", "0.05"]);
    await page.click("text=Copy as curl");
    await page.waitForSelector("#toast span");
  });

  inTab("stays on a button that has no more to do", {}, async (page) => {
    for (const [id, before] of [
      ["reset", { view: "experiment", padding: "1" }],
      ["next", { view: "computation", step: "ffn-residual" }],
      ["back", { view: "computation", step: "positions" }],
    ]) {
      await ui.visit(page, server, { model: "tiny", ...before });
      await page.press(`#${id}`, "Enter");
      await page.waitForSelector(`#${id}[aria-disabled=true]`);
      const after = await stateOf(page);
      await page.keyboard.press("Enter");
      assert.equal(await focusedId(page), id);
      assert.deepEqual(await stateOf(page), after);
    }
  });

  test("Escape discards a half-typed key", async (t) => {
    const locked = await ui.startServer({}, "--api-key", "open-sesame");
    t.after(locked.stop);
    const { page, close } = await ui.newTab(browser, locked);
    await page.goto(locked.url);
    await page.fill("#key", "open");
    await page.keyboard.press("Escape");
    await page.waitForSelector("#notices .error");
    assert.equal(await page.evaluate(() => sessionStorage.length), 0);
    await close();
  });
}

suite("the viewer's details", [slowReplies, longInputs, unusualModels, focus]);
