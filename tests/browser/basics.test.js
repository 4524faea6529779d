/** Explore, Computation, Experiment and Generate, against the API's own JSON. */
import assert from "node:assert/strict";
import * as ui from "./harness.js";
import { curled, forward, inTab, server, suite, TEXT, TINY } from "./suite.js";

const isFuture = (query, key) => key > query;
const distance = (a, b) => Math.hypot(...a.map((value, i) => value - b[i]));

/** The numbers as they are printed beside a list's bars. */
async function assertBars(page, list, expected, tolerance) {
  const shown = (await ui.texts(page, `${list} data`)).map(ui.toNumber);
  assert.equal(shown.length, expected.length);
  shown.forEach((value, i) => ui.assertNear(value, expected[i], tolerance));
}

const assertPredictions = (page, list, expected) =>
  assertBars(
    page,
    list,
    expected.map(({ prob }) => prob),
    6e-4,
  );

function explore() {
  inTab("follows typing, and shows a head's exact weights", {}, async (page) => {
    await ui.type(page, "#source", TEXT);
    await ui.click(page, "#tile-1-1");
    const { attention, pieces } = await forward({ text: TEXT });
    assert.deepEqual(await ui.texts(page, "#head-map .row-label"), pieces[0]);
    await ui.assertShows(page, "#head-map", attention[1][0][1]);

    const size = pieces[0].length;
    await ui.clickCell(page, "#head-map", [size, size], 1, 2);
    await page.mouse.move(0, 0);
    assert.equal(await page.textContent(".passage"), TEXT);
    assert.equal(await page.textContent(".passage .query"), pieces[0][1]);
    await page.focus("#head-lines");
    await page.keyboard.press("ArrowDown");
    const largest = Math.max(...attention[1][0][1][2]).toFixed(4);
    assert((await page.textContent("#tooltip")).includes(largest));
  });

  inTab("sorts heads by the API's statistics", { text: TEXT }, async (page) => {
    await page.selectOption("#sort", "entropy");
    await ui.settled(page);
    const { head_stats: stats } = await forward({ text: TEXT, return: ["head_stats"] });
    const heads = stats.entropy.flatMap(([row], l) =>
      row.map((value, h) => [`tile-${l}-${h}`, value]),
    );
    const expected = heads.sort((a, b) => a[1] - b[1]).map(([id]) => id);
    assert.deepEqual(await page.$$eval(".tile", (tiles) => tiles.map(({ id }) => id)), expected);
    const shown = ui.toNumber(await page.textContent("[data-stat=distance] dd"));
    ui.assertNear(shown, stats.distance[0][0][0], 0.006);
  });

  inTab("merges words as the API does, and hides special tokens", { text: TEXT }, async (page) => {
    const tokens = await ui.texts(page, "#head-map .row-label");
    await ui.click(page, "#words");
    const { attention, words } = await forward({ text: TEXT, reduce: { words: true } });
    assert(words[0].length < tokens.length);
    assert.deepEqual(await ui.texts(page, "#head-map .row-label"), words[0]);
    await ui.assertShows(page, "#head-map", attention[0][0][0]);
    await ui.click(page, "#hide-special");
    assert.deepEqual(await ui.texts(page, "#head-map .column-label"), TEXT.split(" "));
    const inner = attention[0][0][0].slice(1, -1).map((row) => row.slice(1, -1));
    await ui.assertShows(page, "#head-map", inner);
  });

  const pair = { model: "t5", text: "the cat sat", target: "a mat", layer: 1, head: 2 };
  inTab("labels each axis of an encoder-decoder", pair, async (page) => {
    const reply = await forward({ model: "t5", text: pair.text, target_text: pair.target });
    const [source, target] = [reply.pieces, reply.target_pieces].map(([row]) =>
      row.map((piece) => piece.trim() || "␣"),
    );
    for (const [kind, result, rows, columns, isBlocked] of [
      ["cross", "cross_attention", target, source],
      ["decoder", "decoder_attention", target, target, isFuture],
      ["self", "attention", source, source],
    ]) {
      await ui.click(page, `#kind-${kind}`);
      assert.deepEqual(await ui.texts(page, "#head-map .row-label"), rows);
      assert.deepEqual(await ui.texts(page, "#head-map .column-label"), columns);
      await ui.assertShows(page, "#head-map", reply[result][1][0][2], isBlocked);
    }
  });

  const words = { ...pair, target: "cats, sat.", kind: "cross", words: true };
  inTab("says whether a decoder's rows are read or written", words, async (page) => {
    const byToken = await forward({ model: "t5", text: words.text, target_text: words.target });
    const {
      target_pieces: [pieces],
      cross_attention: weights,
    } = byToken;
    const titled = async (title) => assert.match(await page.textContent("#head-map"), title);
    await titled(/Word just read/);

    await ui.click(page, "#rows-written");
    await titled(/Word being written/);
    await ui.assertSameAfterReload(page);
    const reply = JSON.parse(await curled(page, "#head-card"));
    assert(reply.written_tokens);
    const labels = reply.target_words[0].slice(0, -1).map((word) => word.trim());
    assert.deepEqual(await ui.texts(page, "#head-map .row-label"), [...labels, "(end)"]);
    await ui.assertShows(page, "#head-map", reply.cross_attention[0][0][0]);

    await ui.click(page, "#words");
    await titled(/Token being written/);
    const written = pieces.slice(1).map((piece) => piece.trim() || "␣");
    assert.deepEqual(await ui.texts(page, "#head-map .row-label"), [...written, "(end)"]);
    await ui.assertShows(page, "#head-map", weights[1][0][2]);

    await ui.click(page, "#kind-decoder");
    await titled(/Token just read/);
    assert.equal(await page.locator("#rows-written").count(), 0);
  });

  const ids = Array.from({ length: 400 }, (_, i) => i % 10).join(" ");
  inTab("sketches a long input", { model: "tiny", text: ids }, async (page) => {
    assert.match(await page.textContent("#overview"), /sketched/);
    assert.equal(await page.locator(".tile").count(), 2);
    assert.equal(await page.locator("#head-map image").count(), 1);
  });
}

function computation() {
  const state = { view: "computation", model: "tiny", head: 1 };
  inTab("shows each step's real numbers", state, async (page) => {
    const { activations: at, predictions } = await forward({
      ...TINY,
      activations: ["*", "layers.0.*", "layers.0.*.*"],
      return: ["predictions"],
    });
    const waves = await server.post("/v1/positional-encoding", { length: 64, d_model: 8 });
    const ofHead = (point) => at[`layers.0.attn.${point}`][0][1];
    const ofLayer = (point) => at[`layers.0.${point}`][0];
    const merged = at["layers.0.attn.z"][0][0].map((row, i) => [...row, ...ofHead("z")[i]]);
    for (const [panel, matrix] of [
      ["position", at.pos_embed[0]],
      ["waves", waves.output],
      ["k", ofHead("k")],
      ["unmasked", ofHead("scores")],
      ["scores", ofHead("scores")],
      ["pattern", ofHead("pattern")],
      ["z", ofHead("z")],
      ["merged", merged],
      ["X′", ofLayer("resid_mid")],
      ["G", ofLayer("ffn.post")],
      ["Y", ofLayer("resid_post")],
    ]) {
      await ui.assertShows(page, `#panel-${panel}`, matrix);
      const shape = `${matrix.length} × ${matrix[0].length}`;
      assert.equal(await page.textContent(`figure:has(#panel-${panel}) .shape`), shape);
      await ui.click(page, "#next");
    }
    await ui.click(page, "#follow-2");
    await assertBars(
      page,
      "#predictions li:nth-child(-n+5)",
      predictions[0][2].map((p) => p.prob),
      6e-4,
    );
  });

  const grouped = { view: "computation", model: "llama", text: TEXT, step: "scores", head: 3 };
  inTab("pairs a query head with its shared keys, and marks the mask", grouped, async (page) => {
    const site = "layers.0.attn.scores";
    const scores = async (causal) => {
      const reply = await forward({
        model: "llama",
        text: TEXT,
        masks: { causal },
        activations: [site],
      });
      return reply.activations[site][0][3];
    };
    await ui.assertShows(page, "#panel-unmasked", await scores(false));
    await ui.click(page, "#step-mask");
    await ui.assertShows(page, "#panel-scores", await scores(true), isFuture);
    await ui.click(page, "#causal");
    await ui.assertShows(page, "#panel-scores", await scores(false));
    await ui.click(page, "#step-embedding");
    assert.deepEqual(await ui.texts(page, "figure .badge"), ["parameter", "computed"]);
  });
}

function experiment() {
  const state = { view: "experiment", model: "tiny" };
  inTab("applies each change, and shows what moved", state, async (page) => {
    const wanted = { ...TINY, return: ["output", "attention", "predictions"] };
    const untouched = await forward(wanted);
    await assertBars(
      page,
      "#moved",
      TINY.tokens.map(() => 0),
      0,
    );

    for (const control of ["#causal", "#padding-3", "#off-0-1"]) await ui.click(page, control);
    await ui.clickCell(page, "#experiment-map", [7, 7], 6, 0);
    await ui.settled(page);
    const isClicked = (query, key) => query === 6 && key === 0;
    const changed = await forward({
      ...wanted,
      masks: {
        causal: true,
        padding: TINY.tokens.map((_, key) => key === 3),
        blocked: TINY.tokens.map((_, query) => TINY.tokens.map((__, key) => isClicked(query, key))),
      },
      edits: [{ at: "layers.0.attn.z", op: "zero", heads: [1] }],
    });
    const isBlocked = (query, key) => key > query || key === 3 || isClicked(query, key);
    await ui.assertShows(page, "#experiment-map", changed.attention[0][0][0], isBlocked);
    await assertBars(
      page,
      "#moved",
      changed.output[0].map((row, i) => distance(row, untouched.output[0][i])),
    );
    await assertPredictions(page, "#before", untouched.predictions[0][6]);
    await assertPredictions(page, "#after", changed.predictions[0][6]);

    await ui.click(page, "#reset");
    await assertPredictions(page, "#after", untouched.predictions[0][6]);
    await ui.visit(page, server, { ...state, causal: "on", padding: "0" });
    assert.match(await page.textContent(".warning"), /no visible key/);
  });

  inTab("pictures the mask self-test", state, async (page) => {
    for (const [causal, id, verdict] of [
      [true, "masked", /stay still/],
      [false, "unmasked", /move/],
    ]) {
      const tokens = [TINY.tokens, [...TINY.tokens.slice(0, -1), 2]];
      const { output } = await forward({ model: "tiny", tokens, masks: { causal } });
      await assertBars(
        page,
        `#selftest-${id}`,
        output[0].map((row, i) => distance(row, output[1][i])),
      );
      assert.match(await page.textContent(`#selftest-${id} .passed`), verdict);
    }
  });
}

function generate() {
  const state = { view: "generate", text: TEXT, length: 6, fromLayer: 1 };
  const request = { text: TEXT, max_new_tokens: 6, reduce: { heads: "mean" } };

  inTab("streams tokens with what each attended to", { ...state, model: "gpt2" }, async (page) => {
    const body = { ...request, model: "gpt2", return: ["attention"] };
    const [{ text, tokens, attention }] = (await server.post("/v1/generate", body)).results;
    assert.equal(await page.textContent("#generated-text"), text);
    assert.equal(await page.locator("#stream .new").count(), tokens.length);
    const prompt = attention[1][0][0].length - tokens.length + 1;
    await ui.assertShows(page, "#generated-map", attention[1][0], (i, key) => key >= prompt + i);
    await page.hover("#new-0");
    assert.equal(await page.locator('#stream [style*="background"]').count(), prompt);

    await page.fill("#temperature", "-1");
    await page.keyboard.press("Enter");
    assert.match(await page.textContent("[data-params=temperature] .error"), /Temperature is -1/);
  });

  inTab("shows a translation's alignment", { ...state, model: "t5" }, async (page) => {
    const body = { ...request, model: "t5", return: ["cross_attention"] };
    const [result] = (await server.post("/v1/generate", body)).results;
    await ui.assertShows(page, "#alignment-map", result.cross_attention[1][0]);
  });

  inTab(
    "generates with only tiny, and can be stopped",
    { view: "generate", model: "tiny" },
    async (page) => {
      const body = { config: { architecture: "decoder" }, tokens: TINY.tokens, max_new_tokens: 24 };
      const [{ tokens }] = (await server.post("/v1/generate", body)).results;
      assert.deepEqual((await ui.texts(page, "#stream .new")).map(Number), tokens);

      await page.route("**/v1/generate", () => {}); // never answered
      await page.click("text=Run again");
      await ui.click(page, "#run:text('Stop')");
      assert.equal(await page.textContent("#run"), "Run again");
      assert.equal(await page.locator(".error:visible").count(), 0);
    },
  );

  inTab("offers a decoder in place of an encoder", state, async (page) => {
    await ui.click(page, "text=Use gpt2");
    const body = { model: "gpt2", text: TEXT, max_new_tokens: 6 };
    const [{ tokens }] = (await server.post("/v1/generate", body)).results;
    assert.equal(await page.locator("#stream .new").count(), tokens.length);
    assert.equal(await page.inputValue("#source"), TEXT);
  });
}

suite("the viewer's basics", [explore, computation, experiment, generate]);
