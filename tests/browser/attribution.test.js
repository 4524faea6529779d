/** The Attribution view against the API's own JSON, and the page that a bare server opens on. */
import assert from "node:assert/strict";
import { test } from "node:test";
import * as ui from "./harness.js";
import { browser, download, forward, inTab, server, suite, TEXT } from "./suite.js";

const VIEW = { view: "attribution" };
const INTEGRATED = { method: "integrated_gradients" };

const explain = (request, attribute) => forward({ ...request, return: ["attribution"], attribute });
const stat = async (page, name) => ui.toNumber(await page.textContent(`[data-stat=${name}] dd`));

async function assertShares(page, expected) {
  const shown = (await ui.texts(page, "#shares .share")).map(ui.toNumber);
  assert.equal(shown.length, expected.length);
  shown.forEach((value, i) => ui.assertNear(value, expected[i], 2e-4));
}

function choices() {
  const gpt2 = { model: "gpt2", text: TEXT };
  inTab(
    "explains the prediction, then any position and token",
    { ...VIEW, ...gpt2 },
    async (page) => {
      const first = await explain(gpt2, INTEGRATED);
      const { logit, baseline_logit: baseline, steps } = first.attributed[0];
      await assertShares(page, first.attribution[0]);
      ui.assertNear(await stat(page, "logit"), logit);
      ui.assertNear((await stat(page, "sum")) - (await stat(page, "gap")), logit - baseline, 2e-4);
      assert.equal(await stat(page, "steps"), steps);

      await ui.click(page, "#method-gradient_x_input");
      await ui.click(page, "#explained-2");
      await ui.click(page, "#output-3");
      const { predictions } = await forward({ ...gpt2, return: ["predictions"] });
      const { attribution } = await explain(gpt2, { position: 2, id: predictions[0][2][3].id });
      await assertShares(page, attribution[0]);
      assert.equal(await page.locator("[data-stat=gap]").count(), 0);

      await page.reload();
      await ui.settled(page);
      await assertShares(page, attribution[0]);
      assert.equal(await page.getAttribute("#output-3", "aria-pressed"), "true");
    },
  );

  const t5 = { ...VIEW, model: "t5", text: "the cat sat", target: "a mat", position: 1 };
  inTab("starts from a token where zero vectors would not settle", t5, async (page) => {
    const request = { model: "t5", text: t5.text, target_text: t5.target };
    const sharesFrom = async (id) =>
      (await explain(request, { ...INTEGRATED, position: 1, baseline_id: id })).attribution[0];
    await assertShares(page, await sharesFrom(0));
    await ui.type(page, "#attribute", "7");
    await assertShares(page, await sharesFrom(7));
    await ui.type(page, "#attribute", "99999");
    assert.match(await page.textContent("[data-params=attribute] .error"), /has ids from 0 to/);
    await ui.click(page, "#from-zero");
    await assertShares(page, await sharesFrom(null));
  });

  const ids = { ...VIEW, text: "9 10 11 12", method: "gradient_x_input" };
  const tokens = [9, 10, 11, 12];
  inTab("offers a classifier's classes", { ...ids, model: "bert-sequence" }, async (page) => {
    assert.equal(await page.locator("#explained").count(), 0);
    await ui.visit(page, server, { ...ids, model: "bert-sequence", output: 1 });
    const { attribution, attributed } = await explain(
      { model: "bert-sequence", tokens },
      { id: 1 },
    );
    await assertShares(page, attribution[0]);
    assert((await page.textContent("#answer h2")).includes(attributed[0].label));
  });

  inTab("finds an answer's start and end", { ...ids, model: "bert-qa" }, async (page) => {
    assert.deepEqual(await ui.texts(page, "#output .chip"), ["start", "end"]);
    await ui.click(page, "#output-1");
    const { attribution, attributed } = await explain({ model: "bert-qa", tokens }, { id: 1 });
    await assertShares(page, attribution[0]);
    const chosen = await page.getAttribute("#explained [aria-pressed=true]", "id");
    assert.equal(chosen, `explained-${attributed[0].position}`);
  });

  inTab("says so when there is no head", { ...ids, model: "bert-bare" }, async (page) => {
    assert.match(await page.textContent("#no-head"), /has no head/);
  });

  const stale = { ...VIEW, model: "tiny", output: 5000, position: 99, method: "constructor" };
  inTab("outlives a link that no longer fits", stale, async (page) => {
    assert.equal(await page.locator("#shares .share").count(), 7);
  });
}

function pictures() {
  const state = { ...VIEW, text: TEXT, position: 2, method: "gradient_x_input" };
  inTab("sums words, and is read with the keyboard", state, async (page) => {
    const { attribution, pieces } = await explain({ text: TEXT }, { position: 2 });
    await page.focus("#shares");
    await page.keyboard.press("ArrowDown");
    ui.assertNear(ui.toNumber(await page.textContent("#tooltip strong")), attribution[0][1]);
    assert.equal(await page.textContent(".passage .query"), pieces[0][1]);

    await ui.click(page, "#words");
    await ui.click(page, "#hide-special");
    const words = [];
    attribution[0].slice(1, -1).forEach((share, i) => {
      if (pieces[0][i + 1].startsWith("##")) words[words.length - 1] += share;
      else words.push(share);
    });
    assert.deepEqual(await ui.texts(page, "#shares .row-label"), TEXT.split(" "));
    await assertShares(page, words);
  });

  inTab("colours a share by its sign, and saves what it explains", state, async (page) => {
    const { attribution } = await explain({ text: TEXT }, { position: 2 });
    const isWarm = await page.$$eval("#shares .cells rect", (bars) =>
      bars.map((bar) => bar.getAttribute("fill").match(/\d+/g)).map(([r, , b]) => +r > +b),
    );
    assert.deepEqual(
      isWarm,
      attribution[0].map((share) => share > 0),
    );
    const [lowers, raises] = await page.locator("#shares .axis-title").all();
    const [left, zero, right] = await Promise.all(
      [lowers, page.locator("#shares .divider"), raises].map((part) => part.boundingBox()),
    );
    assert(left.x + left.width < zero.x && zero.x < right.x, "Each side's title is on its side.");
    const saved = String(await download(page, "#answer >> text=SVG"));
    assert.match(saved, /bert, gradient × input.*the logit of .* at position 2/);
  });

  const text = "<img src=x onerror=alert(1)> 🙂 " + "the cat ".repeat(8);
  inTab(
    "fits a phone, and keeps text as text",
    { ...VIEW, model: "gpt2", text },
    async (page) => {
      assert.equal(await page.textContent(".passage"), text);
      assert.equal(await page.locator("#view img").count(), 0);
      await ui.assertFitsWidth(page);
    },
    ui.DARK_PHONE,
  );
}

function firstRun() {
  test("opens on the alignment of a date, which follows typing", async (t) => {
    const bare = await ui.startServer({});
    t.after(bare.stop);
    const { page, close } = await ui.newTab(browser, bare);
    await ui.visit(page, bare);
    assert.equal(await page.inputValue("#model"), "dates");
    assert.deepEqual(await ui.texts(page, ".passage"), ["Thursday, 27 March 1986", "1986-03-27"]);

    assert.match(await page.textContent("#model-about"), /Rewrites a date/);
    const turned = await ui.texts(page, "#head-map .column-label[transform]");
    assert(!turned.includes("6") && !turned.includes("9"), "On their sides they look alike.");

    const [text, target] = ["9 July 2014", "2014-07-09"];
    await ui.type(page, "#source", text);
    assert.deepEqual(await ui.texts(page, "#head-map .row-label"), [...target, "(end)"]);
    const reply = await bare.post("/v1/forward", { model: "dates", text, target_text: target });
    await ui.assertShows(page, "#head-map", reply.cross_attention[0][0][0]);

    await ui.type(page, "#target", "1999");
    assert.equal((await ui.texts(page, ".passage"))[1], "1999");
    for (const view of ["computation", "experiment", "attribution", "generate"]) {
      await ui.visit(page, bare, { view });
      assert.deepEqual(await ui.texts(page, ".error:visible, .warning"), [], view);
    }
    assert.equal(await page.textContent("#stream .query"), "7", "The last token, not the end.");
    await close();
  });

  inTab("opens on the user's own model if there is one", {}, async (page) => {
    assert.equal(await page.inputValue("#model"), "bert");
  });
}

suite("explaining", [choices, pictures, firstRun]);
