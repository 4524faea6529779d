/** The Circuits view: its maps against single edits through the API, and what it explains. */
import assert from "node:assert/strict";
import * as ui from "./harness.js";
import { curled, download, fixtures, forward, inTab, onServer, server, suite } from "./suite.js";

const [text, contrast] = ["the cat sat on the", "the dog sat on the"];
const ASKED = {
  view: "circuits",
  model: "gpt2",
  text,
  contrast,
  answer: "mat",
  versus: "dog",
  spaced: "yes",
};
const attribute = { id: " mat", versus: " dog" };

const stat = async (page, name) => ui.toNumber(await page.textContent(`[data-stat=${name}] dd`));

/** The change in the contrast's score when one place is copied from the prompt. */
async function patched(place, fields = { model: "gpt2", text: [text, contrast], attribute }) {
  const edits = [{ ...place, op: "copy", from_row: 0, rows: [1] }];
  const [before, after] = await Promise.all(
    [{}, { edits }].map((more) => forward({ ...fields, ...more, return: ["score"] })),
  );
  return after.score[1] - before.score[1];
}

async function shapeOf(page, chart) {
  const count = (labels) => page.locator(`${chart} .${labels}-label`).count();
  return Promise.all(["row", "column"].map(count));
}

const cellOf = async (page, chart, ...cell) =>
  ui.pointAt(page, chart, await shapeOf(page, chart), ...cell);

function maps() {
  inTab("show the API's contributions, and what each single patch does", ASKED, async (page) => {
    const { contributions, score } = await forward({
      model: "gpt2",
      text,
      attribute,
      return: ["contributions", "score"],
    });
    const parts = contributions.heads.map(([heads], layer) => [
      ...heads,
      ...contributions.ffn[layer],
    ]);
    await ui.assertShows(page, "#contribution-map", parts);
    for (const name of ["prompt", "sum"]) ui.assertNear(await stat(page, name), score[0], 0.006);

    const ofHead = await patched({ at: "layers.0.attn.z", heads: [1] });
    const ofToken = await patched({ at: "layers.1.resid_pre", positions: [4] });
    assert(Math.min(Math.abs(ofHead), Math.abs(ofToken)) > 1e-3);
    ui.assertNear(await cellOf(page, "#head-patching-map", 0, 1), ofHead);
    assert.match(await page.textContent("#tooltip"), /Layer 0, head 1/);
    ui.assertNear(await cellOf(page, "#position-patching-map", 1, 4), ofToken);
    assert((await ui.texts(page, "#position-patching-map .column-label")).includes("cat / dog"));

    const copy = JSON.parse(await curled(page, "#head-patching"));
    ui.assertNear(copy.sweep[0][0][1][0] - copy.score[1], ofHead);
    await ui.click(page, "#patching-gradient");
    const saved = String(await download(page, '#head-patching [aria-label="Save as SVG"]'));
    for (const line of [
      "estimated from gradients",
      "logit(“mat”) − logit(“dog”)",
      `“${contrast}”`,
      "Change in the",
    ]) {
      assert(saved.includes(line), line);
    }
  });

  inTab("open a head: its attention, and the score without it", ASKED, async (page) => {
    await ui.clickCell(page, "#head-patching-map", await shapeOf(page, "#head-patching-map"), 1, 1);
    await ui.settled(page);
    assert.equal(await page.textContent("#chosen-head h2"), "Layer 1, head 1");
    const { attention } = await forward({ model: "gpt2", text });
    await ui.assertShows(page, "#chosen-map", attention[1][0][1], (i, j) => j > i);
    const edits = [{ at: "layers.1.attn.z", op: "zero", heads: [1] }];
    const { score } = await forward({ model: "gpt2", text, attribute, edits, return: ["score"] });
    ui.assertNear(await stat(page, "after"), score[0], 0.006);
    await ui.back(page);
    assert.equal(await page.textContent("#chosen-head h2"), "Layer 0, head 0");
  });

  inTab(
    "patch a translator's source, and a classifier without contributions",
    { view: "circuits", model: "dates" },
    async (page) => {
      assert.equal(await page.textContent("#score h2"), "The score is logit(“7”) − logit(“0”)");
      const gap = (await stat(page, "prompt")) - (await stat(page, "contrast"));
      ui.assertNear(await cellOf(page, "#position-patching-map", 0, 3), gap, 0.011);
      await ui.type(page, "#answer-box", "7");
      ui.assertNear((await stat(page, "prompt")) - (await stat(page, "contrast")), gap);

      const rows = { tokens: "3 4 5", contrastTokens: "3 6 5" };
      await ui.visit(page, server, {
        view: "circuits",
        model: "bert-sequence",
        ...rows,
        answer: "High",
        versus: "low",
      });
      assert.match(await page.textContent("#contributions"), /none has a share of its own/);
      const fields = {
        model: "bert-sequence",
        tokens: [
          [3, 4, 5],
          [3, 6, 5],
        ],
        attribute: { id: 2, versus: 0 },
      };
      const expected = await patched({ at: "layers.1.attn.z", heads: [0] }, fields);
      ui.assertNear(await cellOf(page, "#head-patching-map", 1, 0), expected);
      await ui.type(page, "#versus", "none");
      assert.match(await page.textContent(".field:has(#versus) .error"), /low, middle, high/);
    },
  );
}

function explanations() {
  inTab("say why prompts or answers will not do", ASKED, async (page) => {
    await ui.type(page, "#contrast", "the dogs sat on the");
    assert.match(await page.textContent("#no-patching"), /has 7 tokens and the contrast has 8/);
    assert.equal(await page.locator("#alignment li").count(), 8);
    assert(await page.isVisible("#contribution-map"));
    await ui.visit(page, server, { ...ASKED, contrast: "the cat ".repeat(40), versus: "" });
    assert.match(
      await page.textContent(".field:has(#contrast) .error"),
      /^The contrast is too long/,
    );
    await ui.type(page, "#contrast", text);
    assert.match(await page.textContent("#no-patching"), /reads both prompts alike/);

    await ui.type(page, "#answer-box", "cats");
    assert.match(
      await page.textContent("#score .warning"),
      /2 tokens: “cat · s”.*“cat” stands for it/,
    );
    await ui.type(page, "#versus", "cat");
    assert.equal(await page.textContent("#score h2"), "Both answers begin with “cat”");
    await ui.type(page, "#versus", "`a`");
    assert.match(await page.textContent("#score"), /3 tokens: “` · a · `”.*so “`” stands/);
  });

  const int8 = [fixtures("gpt2"), "--quantize", "int8"];
  onServer("ask for no gradients of an int8 model, and say why", int8, async (page, own) => {
    await ui.visit(page, own, { ...ASKED, patching: "gradient" });
    assert.match(await page.textContent("#model-facts"), /int8/);
    assert(await page.isVisible("#head-patching-map"));
    assert.equal(await page.locator("#patching-gradient, .refusal").count(), 0);
    await ui.click(page, "#tab-attribution");
    assert.match(await page.textContent("#view"), /gpt2 has no gradients.*--quantize/);
  });

  inTab(
    "offer an estimate for a sweep that is refused, and keep the rest",
    { view: "api" },
    async (page) => {
      const json = { error: { code: "sweep_too_large", message: "Use `select`." } };
      await page.route("**/v1/forward", (route) =>
        route.request().postData().includes('"exact"')
          ? route.fulfill({ status: 413, json })
          : route.continue(),
      );
      await ui.visit(page, server, ASKED);
      assert(await page.isVisible("#contribution-map"));
      await ui.click(page, "#head-patching >> text=Estimate from gradients");
      assert(await page.isVisible("#position-patching-map"));
    },
  );

  const examples = async (page) => {
    await ui.type(page, "#source", "the cat sat");
    assert.equal(await page.inputValue("#answer-box"), "Mary");
    assert.equal(await page.textContent("#example :checked"), "Your own");
    await ui.choose(page, "#example", 3);
    assert.equal(await page.inputValue("#contrast"), "The key to the cabinet");
    await ui.assertFitsWidth(page);
    await ui.click(page, "#contribution-map-strongest-0");
    await ui.assertInSight(page, "#chosen-head");
    await ui.assertSameAfterReload(page);
  };
  inTab(
    "keep an example's other boxes through an edit, on a phone",
    { view: "circuits", model: "gpt2" },
    examples,
    ui.DARK_PHONE,
  );
}

suite("circuits", [maps, explanations], ["gpt2", "bert-sequence"]);
