/** The page keeps its user's work: in the link, across views and models, and under Back. */
import assert from "node:assert/strict";
import * as ui from "./harness.js";
import { copied, curled, forward, holdStreams, inTab, server, suite, TEXT } from "./suite.js";

const followed = (page) => page.textContent(".passage .query");
const pressed = (page, group) => ui.texts(page, `${group} [aria-pressed=true]`);
const newTokens = (page) => ui.texts(page, "#stream .new");

/** Runs in the page: a pointer crosses the text's tokens, resting for so many milliseconds on each. */
function crossText(rests) {
  const realNow = performance.now;
  let now = performance.now();
  performance.now = () => now;
  const passage = document.querySelector(".passage");
  rests.forEach((rest, i) => {
    passage.children[i].dispatchEvent(new PointerEvent("pointermove"));
    now += rest;
  });
  passage.dispatchEvent(new PointerEvent("pointerleave"));
  performance.now = realNow;
}

function followedToken() {
  inTab("is the one rested on, in the link and in every view", { text: TEXT }, async (page) => {
    const usual = await followed(page);
    await page.evaluate(crossText, [10, 10]);
    assert.equal(await followed(page), usual);
    await page.evaluate(crossText, [10, 900, 10, 10]);
    assert.equal(await followed(page), "cat");

    const link = await copied(page, "#copy-link");
    await ui.click(page, "#tile-1-1");
    assert.equal(await followed(page), "cat");
    await ui.click(page, "#words");
    assert.equal(await followed(page), "cats");
    await ui.click(page, "#tab-computation");
    assert.deepEqual(await pressed(page, "#follow"), ["cat"]);
    await ui.click(page, "#tab-attribution");
    assert.deepEqual(await pressed(page, "#explained"), ["cat"]);
    await page.goto("about:blank");
    await page.goto(link);
    await ui.settled(page);
    assert.equal(await followed(page), "cat");
  });

  const pair = {
    view: "computation",
    model: "t5",
    text: "the cat sat",
    target: "a mat on the cat",
  };
  inTab("is one in the source and another in the target", pair, async (page) => {
    for (const control of ["#follow-1", "#kind-decoder", "#follow-3", "#kind-self"]) {
      await ui.click(page, control);
    }
    assert.equal(await page.getAttribute("#follow [aria-pressed=true]", "id"), "follow-1");
    await ui.click(page, "#tab-experiment");
    assert.equal(await page.inputValue("#position"), "3");
  });
}

function typedInput() {
  inTab("turns into its ids and back, and outlasts a model without text", {}, async (page) => {
    await ui.type(page, "#source", TEXT);
    await page.click("text=Type ids");
    await page.waitForSelector("text=Type text");
    const { tokens } = await forward({ text: TEXT });
    assert.equal(await page.inputValue("#source"), tokens[0].join(" "));
    await ui.type(page, "#source", "2 9 3");
    await ui.click(page, "text=Type text");
    assert.equal(await page.inputValue("#source"), TEXT);

    await ui.choose(page, "#model", "tiny");
    await ui.type(page, "#source", "4 4 5");
    await ui.reload(page);
    await ui.choose(page, "#model", "bert");
    assert.equal(await page.inputValue("#source"), TEXT);
    await page.click("text=Type ids");
    await page.waitForSelector("text=Type text");
    assert.equal(await page.inputValue("#source"), "2 9 3");
    await ui.choose(page, "#model", "tiny");
    assert.equal(await page.inputValue("#source"), "4 4 5");
  });

  inTab("has the model's own output as its target", { model: "bart" }, async (page) => {
    assert.match(await page.inputValue("#target"), /Katze/);
    await ui.type(page, "#source", "the cat sat");
    await ui.click(page, "#tab-attribution");
    const body = { model: "bart", text: "the cat sat", max_new_tokens: 63 };
    const [{ text }] = (await server.post("/v1/generate", body)).results;
    assert.equal(await page.inputValue("#target"), "");
    const command = await copied(page, "#answer >> text=Copy as curl");
    assert(command.includes(`"target_text":${JSON.stringify(text)}`), command);
  });

  inTab("comes back step by step with Back", { text: "the cat" }, async (page) => {
    await ui.click(page, "#tile-1-1");
    for (const text of ["the cat s", "the cat sat"]) await ui.type(page, "#source", text);
    await ui.click(page, "#tab-experiment");
    await ui.click(page, "#padding-1");
    await ui.back(page);
    assert.deepEqual(await pressed(page, "#padding"), []);
    await ui.back(page);
    assert.deepEqual(await ui.texts(page, ".passage"), ["the cat sat"]);
    await ui.back(page);
    assert.equal(await page.inputValue("#source"), "the cat");
    assert.equal(await page.textContent("#head-card h2"), "Layer 1, head 1");
    await ui.back(page);
    assert.equal(await page.textContent("#head-card h2"), "Layer 0, head 0");
  });
}

function experiments() {
  const pair = { view: "experiment", model: "t5", text: "the cat sat", target: "a mat" };
  inTab("keep the changes of every attention, and of every model", pair, async (page) => {
    const controls = "padding-1 kind-decoder causal kind-cross off-1-2 kind-self".split(" ");
    for (const id of controls) await ui.click(page, `#${id}`);
    for (const model of ["bert", "t5"]) {
      await ui.choose(page, "#model", model);
      assert.deepEqual(await pressed(page, "#padding"), model === "t5" ? ["cat"] : []);
    }
    const { output } = await forward({
      model: "t5",
      text: pair.text,
      target_text: pair.target,
      masks: { padding: [0, 1, 0, 0] },
      target_masks: { causal: false },
      edits: [{ at: "decoder.layers.1.cross.z", op: "zero", heads: [2] }],
    });
    assert.deepEqual(JSON.parse(await curled(page, "#workbench")).output, output);
    assert.match(
      await page.textContent("#effects header"),
      /encoder: padding at 1; decoder: causal mask off; cross: switched off L1 H2/,
    );
  });

  const marked = {
    view: "experiment",
    text: "the cat sat on the mat",
    changes: "self.padding.5,self.blocked.3.2",
    follow: 2,
  };
  inTab("keep their marks on the same tokens through edits", marked, async (page) => {
    const changes = async () => (await ui.stateOf(page)).changes;
    await ui.type(page, "#source", "the mat on the cat sat on the mat");
    assert.equal(await changes(), "self.padding.8,self.blocked.6.5");
    assert.equal(await page.textContent("#position :checked"), "5: cat");
    await ui.type(page, "#source", "a cat sat on the mat sat");
    assert.equal(await changes(), "self.padding.5,self.blocked.3.2");

    await ui.choose(page, "#model", "gpt2");
    await ui.type(page, "#source", "a sat on the mat");
    await ui.reload(page);
    await ui.choose(page, "#model", "bert");
    assert.equal(await changes(), "self.padding.4");
    assert.match(await page.textContent("#toast"), /lost 1 change/);
  });

  const older = { ...pair, kind: "cross", padding: "1", off: "1-0", position: 2, fromHead: 1 };
  inTab("open from the links of an earlier release", older, async (page) => {
    const changes = await page.textContent("#effects header");
    assert.match(changes, /cross: padding at 1; cross: switched off L1 H0/);
    assert.equal(await page.inputValue("#position"), "2");
    await ui.click(page, "#padding-1");
    assert.equal((await ui.stateOf(page)).changes, "cross.off.1.0");
  });
}

function generations() {
  const state = { view: "generate", model: "gpt2", text: TEXT, length: 12, temperature: 1 };
  inTab(
    "go on through a new theme, and stay stopped",
    { ...state, model: "tiny" },
    async (page) => {
      await holdStreams(page, 5);
      await page.click("text=Run again");
      await page.waitForSelector("#progress:has-text('5 tokens.')");
      const five = await newTokens(page);
      const shade = await page.getAttribute("#new-0", "style");
      await page.click("#theme");
      await page.waitForSelector(`#new-0:not([style="${shade}"])`);
      assert.equal(await page.evaluate(() => window.streams), 1);

      await ui.click(page, "#run:text('Stop')");
      await ui.choose(page, "#from-head", 1);
      assert.deepEqual(await newTokens(page), five);
      await ui.reload(page);
      assert.deepEqual(await newTokens(page), five);
      assert.match(await page.textContent("#progress"), /You stopped it/);
      assert.equal((await curled(page, "#generation")).match(/"token":/g).length, 5);
      await ui.click(page, "text=Continue");
      assert.deepEqual((await newTokens(page)).slice(0, 5), five);
      assert.equal((await newTokens(page)).length, 12);
    },
  );

  inTab(
    "are explored beside their prompt, at the same head",
    { ...state, length: 3 },
    async (page) => {
      await ui.choose(page, "#from-layer", 1);
      await ui.choose(page, "#from-head", 1);
      const text = await page.textContent("#generated-text");
      await ui.click(page, "text=Explore this result");
      assert.equal(await page.inputValue("#source"), TEXT);
      assert.equal(await page.textContent(".passage"), TEXT + text);
      assert.equal(await page.textContent("#head-card h2"), "Layer 1, head 1");
      await ui.click(page, "#tab-generate");
      assert.equal(await page.textContent(".generated"), TEXT + text);
      await ui.back(page);
      await ui.click(page, "text=Leave it out");
      assert.equal(await page.textContent(".passage"), TEXT);
    },
  );
}

suite(
  "the user's work",
  [followedToken, typedInput, experiments, generations],
  ["bert", "gpt2", "t5", "bart"],
);
