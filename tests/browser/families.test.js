/**
 * Every family among the fixtures, in every view. In Computation, each printed equation must hold
 * on its printed numbers, and each step must read what earlier ones wrote.
 */
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { assertEquation, evaluate } from "./arithmetic.js";
import * as ui from "./harness.js";
import { browser, FIXTURES, fixtures, forward, inTab, server, suite } from "./suite.js";

const configOf = (name) => path.join(FIXTURES, name, "config.json");
const ALL = readdirSync(FIXTURES).filter((name) => existsSync(configOf(name)));
const FAMILIES = new Map([["built in", ["tiny", "dates"]]]);
for (const name of ALL) {
  const family = readFileSync(configOf(name), "utf8").match(/^ {0,2}"model_type": "(.*?)"/m)[1];
  FAMILIES.set(family, [...(FAMILIES.get(family) ?? []), name]);
}

const CLASSIFIERS = ALL.filter((name) => /-(sequence|token)$/.test(name));
const IDS = "3 4 5 6 7 8 9 3 5 4 6 2";
const QUERY = 7;
const SYMBOL = /(?<!\w)[A-Z](?!\w)[₀₁₂′″]?/g;
/** Learned, a size, or made in the other stack: a step may read these though none has written them. */
const GIVEN = ["P", "T", "B", "R", "D", "C"];

/** Runs in the page: presses Next until the last step, and reads what each prints. */
async function readSteps() {
  const view = document.getElementById("view");
  const all = (selector, within = view) => [...within.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map(({ textContent }) => textContent);
  const steps = [];
  for (;;) {
    const error = document.querySelector("main .error");
    if (error) throw new Error(`${location.hash}: ${error.textContent}`);
    const rows = all("figure:has(var)").map((figure) => [
      figure.querySelector("var").textContent,
      figure.querySelector(".numbers").lastChild.textContent.match(/[^[\], …]+/g),
    ]);
    steps.push({
      title: texts("#step h2")[0],
      text: view.textContent,
      formulas: texts(".formula span:not(.badge)"),
      equations: texts(".worked code"),
      rows: Object.fromEntries(rows),
    });
    if (view.querySelector("#next[aria-disabled]")) return steps;
    await new Promise((drawn) => {
      const observer = new MutationObserver(() => view.ariaBusy === "false" && drawn(observer));
      observer.observe(view, { attributeFilter: ["aria-busy"] });
      view.querySelector("#next").click();
    }).then((observer) => observer.disconnect());
  }
}

/** Runs in the page: layout and painting take most of the time, and only the text is read. */
function skipPainting() {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync("body { display: none }");
  document.adoptedStyleSheets = [sheet];
}

/** Whether a mask's formula hides a key from the followed query. */
function hides(formula, key) {
  const window = Number(formula.match(/\|query − key\| ≥ (\d+)/)?.[1] ?? Infinity);
  return (formula.includes("key > query") && key > QUERY) || Math.abs(QUERY - key) >= window;
}

/** A formula that works cell by cell must hold on the rows that are printed under the panels. */
function assertCellByCell(formula, rows) {
  const [, left, right] = formula.match(/^(.*?) = ([^,]*)/);
  const isPlain = !/[·[]|Norm|layer|head|times/.test(right) && !/outside/.test(formula);
  if (!isPlain || !rows[left] || !right.match(SYMBOL).every((symbol) => rows[symbol])) return 0;
  rows[left].forEach((printed, i) => {
    if (left === "M" && hides(formula, i)) return assert.equal(printed, "−∞", formula);
    assertEquation(`${right.replace(SYMBOL, (symbol) => `(${rows[symbol][i]})`)} = ${printed}`);
  });
  return 1;
}

function assertFollows(steps, place) {
  const written = new Map();
  const unread = new Set();
  let checked = 0;
  for (const { title, text, formulas, equations, rows } of steps) {
    try {
      assert.doesNotMatch(text, /NaN|undefined|null|Infinity/);
      const fresh = [];
      for (const formula of formulas) {
        const [left, right] = formula.split(/ = (.*)/).map((side) => side.match(SYMBOL) ?? []);
        for (const symbol of right.filter((each) => !GIVEN.includes(each))) {
          assert(written.has(symbol), `Nothing wrote ${symbol}.`);
          unread.delete(symbol);
        }
        for (const symbol of left) {
          assert(!unread.has(symbol), `Nothing read the last ${symbol}.`);
          fresh.push(symbol);
          written.set(symbol, rows[symbol]);
          if (symbol !== "C") unread.add(symbol);
        }
        checked += assertCellByCell(formula, rows);
      }
      for (const [symbol, row] of Object.entries(rows)) {
        if (fresh.includes(symbol) || GIVEN.includes(symbol)) continue;
        assert.deepEqual(row, written.get(symbol), `${symbol} is not what it was.`);
      }
      equations.forEach(assertEquation);
      checked += equations.length;
    } catch (error) {
      throw new Error(`${place}, ${title}: ${formulas.join("; ")}`, { cause: error });
    }
  }
  assert.deepEqual([...unread], []);
  assert(checked >= 6, `Only ${checked} equations were checked.`);
}

/** The last of each set of items that are alike, or in a long run all of them. */
const unlike = (items, describe) =>
  process.env.LONG
    ? items
    : [...new Map(items.map((item) => [JSON.stringify(describe(item)), item])).values()];

async function tryModel(page, own, model) {
  const input = { ids: true, tokens: IDS, targetTokens: IDS };
  const state = { model: model.id, ...input, follow: QUERY, followTarget: QUERY, head: 1 };
  for (const [kind, blocks = []] of [
    ["self", model.blocks],
    ["decoder", model.decoder_blocks],
  ]) {
    for (const layer of unlike([...blocks.keys()], (i) => blocks[i])) {
      await ui.visit(page, own, { ...state, view: "computation", kind, layer });
      const steps = await page.evaluate(readSteps);
      assertFollows(steps, `${model.id}, ${kind}, layer ${layer}`);
    }
  }
}

async function tryViews(page, own, model) {
  for (const view of ["explore", "experiment", "attribution", "circuits", "generate"]) {
    await ui.visit(page, own, {
      model: model.id,
      view,
      layer: 9,
      length: 3,
      answer: "",
      versus: "",
      method: "gradient_x_input",
    });
    assert.deepEqual(await ui.texts(page, "main .error, .failed, .refusal"), [], page.url());
    assert.doesNotMatch(await page.textContent("#view"), /NaN|undefined|null/, page.url());
  }
}

/**
 * The page asks for all the models at every step, so each family has a server to itself. They take
 * turns at one address, which saves loading the page again.
 */
function families() {
  let tab, port;
  for (const [family, names] of FAMILIES) {
    test(family, async (t) => {
      const folders = fixtures(...names.filter((name) => ALL.includes(name)));
      const own = await ui.startServer(folders, ...(port ? ["--port", port] : []));
      t.after(own.stop);
      port = new URL(own.url).port;
      if (!tab) {
        tab = await ui.newTab(browser, own);
        if (!process.env.LONG) await tab.page.addInitScript(skipPainting);
      }
      const { data } = await (await fetch(`${own.url}/v1/models`)).json();
      const all = data.filter(({ id }) => names.includes(id)).reverse();
      const models = unlike(all, ({ architecture }) => architecture);
      for (const model of models) await tryModel(tab.page, own, model);
      for (const model of models) await tryViews(tab.page, own, model);
      tab.check();
    });
  }
}

/** Mechanisms that no printed number can show, as transformers' code for each family has them. */
const FORMULAS = [
  ["bert", "embedding", "X = LayerNorm(E + T + P)"],
  ["electra", "embedding", "X = LayerNorm(E + T + P) · Win"],
  ["opt-projected", "embedding", "X = E · Win + P"],
  ["llama", "qkv", "K = rotate(N · Wk)"],
  ["qwen3", "qkv", "K = rotate(RMSNorm(N · Wk))"],
  ["olmo2", "qkv", "Q = rotate(RMSNorm(X · Wq))"],
  ["olmo2", "ffn-output-norm", "F = RMSNorm(F₀)"],
  ["modernbert", "qkv", "V = X · Wv"],
  ["gemma2", "predictions", "logits = 4 × tanh(head(H) / 4)"],
];

function details() {
  inTab("each family has its own formulas", { view: "api" }, async (page) => {
    for (const [model, step, formula] of FORMULAS) {
      await ui.visit(page, server, { view: "computation", model, step, ids: true });
      const printed = await ui.texts(page, ".formula span");
      assert(printed.includes(formula), `${model}: ${printed.join("; ")}`);
    }
  });

  test("the check itself refuses a wrong sum", () => {
    assert.equal(evaluate("(−2.0000) × √4 + exp(0)"), -3);
    assertEquation("109.7200 + 18.9900 = 128.7100");
    assert.throws(() => assertEquation("109.7200 + 18.9900 = 128.7200"));
  });

  const t5 = { view: "computation", model: "t5", text: "the cat sat", target: "a mat on the cat" };
  inTab(
    "a decoder's bias has no mask, and depends on distance alone",
    { ...t5, kind: "decoder", step: "scores", layer: 1 },
    async (page) => {
      const size = await page.locator("#panel-bias .row-label").count();
      const at = (row, column) => ui.pointAt(page, "#panel-bias", [size, size], row, column);
      assert(Number.isFinite(await at(0, 2)));
      assert.equal(await at(2, 1), await at(3, 2));
      assert.notEqual(await at(3, 1), await at(3, 2));
    },
  );

  inTab(
    "an encoder ends on its own token, and a decoder passes through cross-attention",
    { ...t5, follow: 1, step: "predictions" },
    async (page) => {
      assert.equal(await page.textContent(".numbers b"), "cat");
      await ui.visit(page, server, { ...t5, kind: "decoder", step: "residual" });
      await ui.click(page, "#next");
      assert.match(await page.textContent("#step h2"), /Cross-attention: Norm/);
      assert(await page.isChecked("#kind-cross"));
    },
  );

  inTab("the merged heads list the chosen one", { ...t5, step: "merge", head: 2 }, async (page) => {
    const [own, merged] = (await ui.texts(page, ".numbers")).map((text) =>
      text.match(/\S*\d\.\d+/g),
    );
    assert.deepEqual(merged.slice(1), own.slice(1));
  });

  inTab("every kind of head works out its probability", { view: "api" }, async (page) => {
    const state = { view: "computation", step: "predictions", kind: "decoder" };
    for (const model of CLASSIFIERS) {
      await ui.visit(page, server, { ...state, model });
      assert.deepEqual(await ui.texts(page, "main .error"), [], model);
      assertEquation(await page.textContent(".worked code"));
    }
    await ui.visit(page, server, { ...state, model: "bert-qa", ids: true, tokens: IDS, follow: 2 });
    const { logits } = await forward({
      model: "bert-qa",
      tokens: IDS.split(" ").map(Number),
      return: ["logits"],
    });
    ui.assertNear(ui.toNumber(await page.textContent("[data-stat=end] dd")), logits[0][2][1]);
  });
}

suite(
  "the families",
  [families, details],
  ["t5", "bert-qa", ...CLASSIFIERS, ...FORMULAS.map(([name]) => name)],
);
