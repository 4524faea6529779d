/** Transformer-XL's memory and Reformer's buckets, in every view, against the API's own JSON. */
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import * as ui from "./harness.js";
import { browser, forward, inTab, server, suite } from "./suite.js";

const tokens = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10];
const text = tokens.join(" ");

/** One head's weights, and which of its cells the model hides. */
async function askHead(request, layer, head) {
  const site = `layers.${layer}.attn.scores`;
  const reply = await forward({ ...request, activations: [site] });
  const scores = reply.activations[site][0][head];
  return {
    reply,
    weights: reply.attention[layer][0][head],
    isHidden: (i, j) => scores[i][j] === null,
  };
}

/** Each box of a heat map as [first row, rows, first column, columns]. */
const boxes = (page, columns) =>
  page.$eval(
    "#head-map",
    (chart, count) => {
      const side = chart.querySelector(".plot").getAttribute("width") / count;
      return [...chart.querySelectorAll(".box")].map((box) =>
        ["y", "height", "x", "width"].map((name) => Math.round(box.getAttribute(name) / side)),
      );
    },
    columns,
  );

function everyView(state) {
  const scenes = [
    ...["explore", "experiment", "attribution", "generate"].map((view) => ({ view })),
    ...ui.STEPS.map((step) => ({ view: "computation", step })),
  ];
  inTab(
    `every view works on a phone, at layer ${state.layer}`,
    state,
    async (page) => {
      for (const scene of scenes) {
        await ui.visit(page, server, { ...state, ...scene });
        assert.deepEqual(await ui.texts(page, ".error:visible, .warning, .failed"), [], page.url());
        assert.doesNotMatch(await page.textContent("#view"), /NaN|undefined|null/, page.url());
        await ui.assertFitsWidth(page);
      }
    },
    ui.DARK_PHONE,
  );
}

function transformerXL() {
  // Segments of 4, and a memory of 6 that starts as zeros.
  const model = "transfo-xl-pre";
  const state = { model, text, layer: 1, head: 1 };
  inTab("marks memory and segments, and gives absolute positions", state, async (page) => {
    const { reply, weights, isHidden } = await askHead({ model, tokens }, 1, 1);
    const labels = reply.key_positions[0].map((at) =>
      at < 0 ? `−${-at}: memory` : `${at}: ${tokens[at]}`,
    );
    assert.deepEqual(await ui.texts(page, "#head-map .column-label"), labels);
    assert.deepEqual((await ui.texts(page, "#head-lines .token-label")).slice(10), labels);
    await ui.assertShows(page, "#head-map", weights, isHidden);
    assert.deepEqual(await boxes(page, 16), [
      [0, 4, 0, 6],
      [4, 4, 4, 6],
      [8, 2, 8, 6],
    ]);
    await ui.pointAt(page, "#head-map", [10, 16], 5, 9);
    assert.match(await page.textContent("#tooltip"), /5: 6 → 3: 4 \(in memory\)/);
    await ui.pointAt(page, "#head-map", [10, 16], 5, 10);
    assert.doesNotMatch(await page.textContent("#tooltip"), /memory/);
  });

  inTab("takes other lengths, and gathers a long memory in one column", state, async (page) => {
    await ui.type(page, "#segment_length", "5");
    await ui.type(page, "#memory_length", "2");
    const short = await askHead({ model, tokens, segment_length: 5, memory_length: 2 }, 1, 1);
    await ui.assertShows(page, "#head-map", short.weights, short.isHidden);
    assert.deepEqual(await boxes(page, 12), [
      [0, 5, 0, 2],
      [5, 5, 5, 2],
    ]);

    await ui.type(page, "#memory_length", "40");
    const long = await askHead({ model, tokens, segment_length: 5, memory_length: 40 }, 1, 1);
    assert.equal((await ui.texts(page, "#head-map .column-label"))[0], "−40: memory ×40");
    const remembered = long.weights[7].slice(0, 40).reduce((a, b) => a + b);
    ui.assertNear(await ui.pointAt(page, "#head-map", [10, 11], 7, 0), remembered);

    await ui.type(page, "#segment_length", "0");
    assert.match(await page.textContent("main .error"), /Segment is 0/);
  });

  const experiment = { ...state, view: "experiment", blocked: "0-0", padding: "9" };
  inTab("blocks a key in memory, and pads a token", experiment, async (page) => {
    const blocked = tokens.map((_, i) => Array.from({ length: 16 }, (__, j) => +(i + j === 0)));
    const masks = { blocked, padding: tokens.map((_, i) => +(i === 9)) };
    const { weights, isHidden } = await askHead({ model, tokens, masks }, 1, 1);
    assert(isHidden(0, 0) && isHidden(9, 15));
    await ui.assertShows(page, "#experiment-map", weights, isHidden);
  });

  const scores = { ...state, view: "computation", step: "scores" };
  inTab("splits a score into its product and the rest", scores, async (page) => {
    const site = "layers.1.attn.scores";
    const { activations } = await forward({ model, tokens, activations: [site] });
    const parts = [];
    for (const panel of ["#panel-products", "#panel-relative"])
      parts.push(await ui.pointAt(page, panel, [10, 10], 6, 3));
    ui.assertNear(parts[0] + parts[1], activations[site][0][1][6][6 + 3], 2e-4);
  });

  const generating = {
    ...state,
    view: "generate",
    length: 3,
    memory: 2,
    fromLayer: 0,
    fromHead: 1,
  };
  inTab("generates with its memory among the keys", generating, async (page) => {
    const request = { model, tokens, memory_length: 2, max_new_tokens: 3, return: ["attention"] };
    const weights = (await server.post("/v1/generate", request)).results[0].attention[0][1];
    const shape = [weights.length, weights[0].length];
    ui.assertNear(await ui.pointAt(page, "#generated-map", shape, 0, 11), weights[0][11]);
    assert.match(await page.textContent("#tooltip"), /^10: .* → 9: 10/);
    assert.deepEqual((await ui.texts(page, "#stream .chip")).slice(0, 3), [
      "memory",
      "memory",
      "1",
    ]);
  });

  const longMemory = { ...generating, memory: 400 };
  inTab("sums a long memory as it generates", longMemory, async (page) => {
    const request = { model, tokens, memory_length: 400, max_new_tokens: 3, return: ["attention"] };
    const weights = (await server.post("/v1/generate", request)).results[0].attention[0][1];
    const gathered = weights.map((row) => [
      row.slice(0, 400).reduce((a, b) => a + b),
      ...row.slice(400),
    ]);
    assert.deepEqual((await ui.texts(page, "#stream .chip")).slice(0, 2), ["memory ×400", "1"]);
    await ui.assertShows(page, "#generated-map", gathered, (i, key) => key > 10 + i);
    await ui.pointAt(page, "#generated-map", [gathered.length, gathered[0].length], 0, 1);
    assert.match(await page.textContent("#tooltip"), /^10: .* → 0: 1 /);
  });

  inTab("recovers from a link with a bad length", { ...state, segment: 0 }, async (page) => {
    assert.match(await page.textContent("[data-params=segment_length] .error"), /Segment is 0/);
    await ui.click(page, "text=Use the default");
    assert.equal(await page.inputValue("#segment_length"), "4");
    assert.equal(await page.inputValue("#source"), text);

    await ui.visit(page, server, { ...state, segment: 50, memory: 0 });
    assert.match(await page.textContent("#head-map"), /One segment, so no memory/);
  });

  everyView(state);
}

function reformer() {
  // A local layer, then two with LSH in two rounds.
  const request = { model: "reformer", text: "the cat sat on the mat and the dog ran to the cat" };
  const state = { ...request, layer: 1, head: 1 };
  const bucketsOf = async (round) => {
    const { activations } = await forward({ ...request, activations: ["layers.1.attn.buckets"] });
    return activations["layers.1.attn.buckets"][0][1].map((rounds) => rounds[round]);
  };

  inTab("lists each round's buckets", state, async (page) => {
    for (const round of [0, 1]) {
      await page.selectOption("#round", String(round));
      await ui.settled(page);
      const shown = [];
      for (const item of await page.locator("#buckets li").all())
        for (const at of await ui.texts(item, "small")) shown[at] = +(await ui.texts(item, "b"))[0];
      assert.deepEqual(shown, await bucketsOf(round));
    }
    const { weights, isHidden } = await askHead(request, 1, 1);
    await ui.assertShows(page, "#head-map", weights, isHidden);
  });

  inTab("sorts the pictures by bucket, and not the text", { ...state, round: 1 }, async (page) => {
    await ui.click(page, "#by-bucket");
    const ids = await bucketsOf(1);
    const order = [...ids.keys()].sort((a, b) => ids[a] - ids[b]);
    assert.notDeepEqual(order, [...ids.keys()]);
    const { weights, isHidden } = await askHead(request, 1, 1);
    const sorted = order.map((i) => order.map((j) => weights[i][j]));
    await ui.assertShows(page, "#head-map", sorted, (i, j) => isHidden(order[i], order[j]));
    const sizes = [...new Set(order.map((i) => ids[i]))].map(
      (id) => ids.filter((x) => x === id).length,
    );
    assert.deepEqual(
      (await boxes(page, ids.length)).map(([, rows]) => rows),
      sizes,
    );
    assert.equal(await page.textContent(".passage"), request.text);
  });

  inTab("stripes what a local layer skips", { ...state, layer: 0 }, async (page) => {
    const { weights, isHidden } = await askHead(request, 0, 1);
    assert(isHidden(weights.length - 1, 0));
    await ui.assertShows(page, "#head-map", weights, isHidden);
    assert.deepEqual(await ui.texts(page, "#layer option"), ["0 (local)", "1 (LSH)", "2 (LSH)"]);
    assert.equal(await page.locator("#buckets").count(), 0);
  });

  inTab(
    "does not promise that earlier outputs stay",
    { ...state, view: "experiment" },
    async (page) => {
      assert.match(await page.textContent("#selftest header"), /can shift the chunks/);
    },
  );

  inTab("says when one chunk holds the input", { ...state, text: "the" }, async (page) => {
    assert.match(await page.textContent("#head-card"), /fits in one chunk/);
    await ui.visit(page, server, state);
    assert.doesNotMatch(await page.textContent("#head-card"), /fits in one chunk/);
    await ui.visit(page, server, { ...state, view: "attribution" });
    assert(await page.isChecked("#method-gradient_x_input"));
  });

  test("a translator hashes in both stacks, but not across them", async (t) => {
    const folder = await mkdtemp(path.join(tmpdir(), "attnd-"));
    t.after(() => rm(folder, { recursive: true }));
    const [corpus, out] = ["corpus.txt", "model"].map((name) => path.join(folder, name));
    await writeFile(corpus, "a b c d e f\nf e d c b a\n");
    const config = { attention: "lsh", chunk_length: 2, d_model: 8, layers: 1, decoder_layers: 2 };
    const flags = { source: corpus, target: corpus, out, steps: 1, config: JSON.stringify(config) };
    const words = Object.entries(flags).flatMap(([name, value]) => [`--${name}`, value]);
    await promisify(execFile)(ui.PROGRAM, ["train", ...words]);
    const own = await ui.startServer({ translator: out });
    t.after(own.stop);

    const { page, close } = await ui.newTab(browser, own);
    const pair = { text: "a b c d", target: "d c b a", layer: 1 };
    for (const [kind, layers] of [
      ["cross", ["0", "1"]],
      ["decoder", ["0 (LSH)", "1 (LSH)"]],
      ["self", ["0 (LSH)"]],
    ]) {
      await ui.visit(page, own, { ...pair, kind });
      assert.deepEqual(await ui.texts(page, "#layer option"), layers);
      assert.equal(await page.locator("#buckets").count(), kind === "cross" ? 0 : 1);
    }
    await ui.visit(page, own, { ...pair, view: "computation", step: "mask" });
    assert.equal(await page.textContent(".formula"), "M = S");
    await close();
  });

  everyView(state);
  everyView({ ...state, layer: 0 });
}

suite("long inputs", [transformerXL, reformer]);
