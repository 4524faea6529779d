/** The page does not mislead: its defaults, what it exports, its errors, and where it puts things. */
import assert from "node:assert/strict";
import * as ui from "./harness.js";
import {
  copied,
  curled,
  download,
  fixtures,
  holdStreams,
  inTab,
  onServer,
  server,
  suite,
  TEXT,
} from "./suite.js";

const saved = async (page, owner) =>
  String(await download(page, `${owner} [aria-label="Save as SVG"]`));
const trimmed = ([words]) => words.map((word) => word.trim());
const ON_PHONE = { viewport: ui.PHONE };

function defaults() {
  inTab(
    "Enter stays out of the model, and odd dates are named",
    { model: "dates" },
    async (page) => {
      const caution = () => page.textContent("#source-caution");
      await ui.type(page, "#source", "27 March 1986");
      await page.keyboard.press("Enter");
      assert.equal(await page.inputValue("#source"), "27 March 1986");
      assert.equal(await caution(), "");
      await page.keyboard.press("Shift+Enter");
      await page.waitForSelector("#source-caution:has-text('does not know “↵”')");
      await ui.type(page, "#source", "25.12.2024");
      assert.match(await caution(), /Name the month, or put the year first/);
      await ui.visit(page, server, { model: "dates", view: "generate", text: "3 März 2024" });
      assert.match(await caution(), /does not know “ä”/);

      const about = await page.textContent("#model-about");
      for (const text of about.match(/(?<=[(;] ?)\w[^;)]+/g)) {
        const { results } = await server.post("/v1/generate", { model: "dates", text });
        assert.equal(results[0].text, "1986-03-27", text);
      }
    },
  );

  inTab("attribution integrates where that is affordable", { model: "tiny" }, async (page) => {
    await page.route("**/v1/models", async (route) => {
      const json = await (await route.fetch()).json();
      json.data[0].sizes.parameters = 66e6;
      await route.fulfill({ json });
    });
    await ui.visit(page, server, { view: "attribution", text: TEXT });
    assert(await page.isChecked("#method-integrated_gradients"));
    await ui.type(page, "#source", "the cat ".repeat(25));
    assert(await page.isChecked("#method-gradient_x_input"));
    assert.match(await page.textContent("#answer header"), /wrong sign.*slow for this model/);
  });

  const experiment = { view: "experiment", model: "gpt2" };
  inTab("the self-test says what it does", { ...experiment, text: "a" }, async (page) => {
    assert.match(await page.textContent("#selftest"), /needs an input of two tokens/);
    for (const text of ["a a", "the the the"]) {
      await ui.type(page, "#source", text);
      const [, was, now] = (await page.textContent("#selftest")).match(/from “(.*?)” to “(.*?)”/);
      assert.notEqual(was, now);
    }
    await ui.visit(page, server, { ...experiment, model: "t5" });
    assert.match(await page.textContent("#selftest header"), /decoder's.*without your changes/);
  });
}

function exported() {
  const merged = { text: "Zoë 😀 cats sat.", words: true, sort: "entropy" };
  inTab("merged words are the same in curl, labels and captions", merged, async (page) => {
    for (const [state, result, rows] of [
      [merged, "attention", "words"],
      [{ ...merged, model: "llama" }, "attention", "words"],
      [
        { ...merged, model: "t5", kind: "cross", target: "cats, sat." },
        "cross_attention",
        "target_words",
      ],
    ]) {
      await ui.visit(page, server, state);
      const reply = JSON.parse(await curled(page, "#head-card"));
      assert.deepEqual(await ui.texts(page, "#head-map .row-label"), trimmed(reply[rows]));
      assert.deepEqual(await ui.texts(page, "#head-map .column-label"), trimmed(reply.words));
      await ui.assertShows(
        page,
        "#head-map",
        reply[result][0][0][0],
        (i, j) => state.model === "llama" && j > i,
      );
    }
    await ui.visit(page, server, { ...merged, hideSpecial: true });
    assert.deepEqual(await ui.texts(page, "#head-map .row-label"), [
      "Zoë",
      "😀",
      "cats",
      "sat",
      ".",
    ]);
    const grouping = />tokens merged into words, special tokens hidden</;
    assert.match(await saved(page, "figure:has(#head-map)"), grouping);
    assert.match(await saved(page, "#overview"), />sorted by: most focused/);
    await copied(page, "#overview >> text=Copy as curl");
    assert.match(await page.textContent("#toast"), /its reply has the special tokens/);
    await ui.click(page, "#tab-attribution");
    assert.match(await saved(page, "#answer"), grouping);
  });

  const diagonal = async (page) => {
    const [darkest, diagonalColours] = await page.evaluate(async () => {
      const { heatmap } = await import("/viewer/charts/heatmap.js");
      const { weightScale } = await import("/viewer/charts/scales.js");
      const { Matrix, range } = await import("/viewer/model/matrix.js");
      const [labels, scale] = [range(415).map(String), weightScale(false)];
      const matrix = Matrix.from(415, 415, (i, j) => Number(i === j));
      const options = { id: "ones", matrix, scale, rowLabels: labels, columnLabels: labels };
      document.getElementById("view").replaceChildren(heatmap(options));
      const drawn = document.querySelector("#ones image");
      const image = Object.assign(new Image(), { src: drawn.getAttribute("href") });
      await image.decode();
      const isSharp = getComputedStyle(drawn).imageRendering === "pixelated";
      if (!isSharp || image.height > drawn.getAttribute("height")) return [];
      const canvas = new OffscreenCanvas(image.width, image.height).getContext("2d");
      canvas.drawImage(image, 0, 0);
      const colourAt = (i) => canvas.getImageData(i, i, 1, 1).data.slice(0, 3).join();
      return [scale.colours.at(-1).join(), [...new Set(range(image.height).map(colourAt))]];
    });
    assert.deepEqual(diagonalColours, [darkest]);
  };
  inTab("a diagonal of ones keeps its colour where cells share pixels", {}, diagonal, ON_PHONE);
}

function errors() {
  inTab(
    "too long a text can be cut, in every view",
    { text: "the cat ".repeat(40) },
    async (page) => {
      const message = await page.textContent(".field:has(#source) .error");
      assert.match(message, /^The text is too long: bert reads at most 64 tokens/);
      await ui.click(page, "text=Read as much as fits");
      assert.equal(await page.textContent("#token-count"), "64 tokens");
      assert.match(await page.textContent("#source-caution"), /last 18 tokens went unread/);
      await ui.choose(page, "#model", "gpt2");
      for (const view of ["computation", "experiment", "attribution", "generate"]) {
        await ui.click(page, `#tab-${view}`);
        assert.deepEqual(await ui.texts(page, "main .error, #notices .warning"), [], view);
      }
      await ui.visit(page, server, { view: "generate", model: "gpt2", text: "a", length: 900 });
      await ui.click(page, "text=Ask for 63");
      assert.deepEqual(await ui.texts(page, "main .error"), []);
    },
  );

  inTab("the quicker method is there after a timeout", { model: "tiny" }, async (page) => {
    const json = { error: { code: "deadline_exceeded", message: "Past --timeout." } };
    await page.route("**/v1/forward", (route) =>
      route.request().postData().includes("integrated")
        ? route.fulfill({ status: 504, json })
        : route.continue(),
    );
    await ui.click(page, "#tab-attribution");
    assert(await page.isVisible("#method-gradient_x_input"));
    assert.equal(await page.locator("#head-map").count(), 0);
    await ui.click(page, "text=Use gradient × input");
    assert.equal(await page.locator("#shares .share").count(), 7);
  });

  const generating = { view: "generate", model: "tiny", length: 6 };
  inTab("a cut stream keeps its tokens, and can be tried again", generating, async (page) => {
    await holdStreams(page, 2);
    await page.click("text=Run again");
    await page.waitForSelector("#progress:has-text('2 tokens.')");
    await page.evaluate(() => window.breakTail());
    assert.match(await page.textContent("main .error"), /connection to the server broke/);
    assert.equal(await page.locator("#view:not(.stale) #stream .new").count(), 2);
    await page.click("text=Try again");
    await page.waitForFunction(() => window.streams === 2);
  });

  onServer(
    "a restarted server's models replace the old",
    [{ m: fixtures("bert").bert }],
    async (page, first, t) => {
      await ui.visit(page, first, { text: TEXT });
      await first.stop();
      await ui.click(page, "#boost");
      assert.match(await page.textContent("#notices .error"), /did not answer/);
      assert.equal(await page.locator("#view.stale").count(), 1);

      const models = { m: fixtures("gpt2").gpt2, ...fixtures("t5") };
      const second = await ui.startServer(models, "--port", new URL(first.url).port);
      t.after(second.stop);
      await page.evaluate(() => dispatchEvent(new Event("focus")));
      await page.waitForSelector("#model-facts:has-text('decoder')");
      await ui.settled(page);
      assert.deepEqual(await ui.texts(page, "#model option"), ["m", "t5", "tiny", "dates"]);
      const { attention } = await second.post("/v1/forward", { text: TEXT });
      await ui.assertShows(page, "#head-map", attention[0][0][0], (i, j) => j > i);
    },
  );
}

function reference() {
  const send = async (page, id) => {
    await page.click(`#route-${id} button:text("Send")`);
    return page.textContent(`#route-${id} .reply-status:not(:text("Waiting…"))`);
  };

  onServer(
    "every example works on a bare server with a key",
    [{}, "--api-key", "sesame"],
    async (page, own) => {
      await ui.visit(page, own, { view: "api", routes: "mask" });
      assert.match(await page.textContent("#route-mask .command"), /Bearer \$ATTND_API_KEY/);
      await page.click("#route-mask button:text('Send')");
      await page.fill("#key", "sesame");
      await page.keyboard.press("Enter");
      await page.waitForSelector("#route-mask .reply-status:text('200 OK')");
      await page.$$eval(".request .primary", (buttons) =>
        buttons.forEach((button) => button.click()),
      );
      await page.waitForFunction(() => !document.body.textContent.includes("Waiting…"));
      const statuses = await ui.texts(page, ".route:not(:has(.warning)) .reply-status");
      assert(statuses.length >= 15);
      assert.deepEqual(new Set(statuses), new Set(["200 OK"]));
      for (const route of await ui.texts(page, ".route:has(.warning)")) {
        assert.match(route, /^POST\/v1\/(chat\/completions|rerank).*attnd --model/s);
      }
    },
  );

  inTab("a request is edited, awaited and kept", { view: "api", routes: "mask" }, async (page) => {
    await page.fill("#body-mask", '{"queries": 2,');
    assert.equal(await send(page, "mask"), "400 Bad Request");
    assert.match(await page.textContent("#reply-mask"), /^{\n {2}"error": {\n.*invalid_json/s);

    const body = '{"queries": 2, "masks": {"causal": true}}';
    await ui.type(page, "#body-mask", body);
    await ui.reload(page);
    assert.equal(await page.inputValue("#body-mask"), body);
    const held = new Promise((resolve) => page.route("**/v1/mask", resolve));
    await page.click("#route-mask button:text('Send')");
    assert.equal(await page.textContent("#route-mask .reply-status"), "Waiting…");
    await (await held).continue();
    const shown = JSON.parse(await page.textContent("#reply-mask:visible"));
    assert.deepEqual(shown.blocked.flat(3), [false, true, false, false]);
    assert.deepEqual(JSON.parse(await curled(page, "#route-mask")), shown);
  });
}

function screens() {
  const phone = async (page) => {
    const tabs = await page.$$eval("#tabs a", (all) =>
      all.map((tab) => tab.getBoundingClientRect().toJSON()),
    );
    const rows = [...new Set(tabs.map(({ top }) => top))];
    const sizes = rows.map((row) => tabs.filter(({ top }) => top === row).length);
    assert.deepEqual(sizes.sort(), [3, 4]);
    assert(
      tabs.every(({ height, right }) => height >= 32 && height < 44 && right <= ui.PHONE.width),
    );

    await ui.click(page, "#tile-1-1");
    await ui.assertInSight(page, "#head-card");
    await ui.click(page, "#tab-experiment");
    await ui.click(page, "#padding-1");
    await ui.assertInSight(page, "#gist");
    await page.route("**/v1/forward", (route) => route.abort());
    await ui.click(page, "#off-1-1");
    await ui.assertInSight(page, "main .error");
  };
  inTab("a phone has even tabs, and results and errors in sight", {}, phone, ON_PHONE);

  const keys = async (page) => {
    await page.focus("#experiment-map");
    await page.setViewportSize({ width: 900, height: 400 });
    await page.waitForFunction(
      () => document.querySelector("#experiment-map").getBoundingClientRect().right < 900,
    );
    await page.evaluate(
      () => new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn))),
    );
    assert.equal(await ui.focusedId(page), "experiment-map");
    for (const id of ["experiment-map", "padding-0"]) {
      const isLeftToBrowser = await page.$eval(`#${id}`, (element) => {
        const press = { key: "ArrowLeft", altKey: true, bubbles: true, cancelable: true };
        return element.dispatchEvent(new KeyboardEvent("keydown", press));
      });
      assert(isLeftToBrowser, id);
    }
    await page.focus("#off-0-0");
    await page.$eval("#padding-0", (chip) => scrollBy(0, chip.getBoundingClientRect().top - 10));
    await page.$eval("#padding-0", (chip) => chip.focus());
    await ui.assertInSight(page, "#padding-0");
  };
  inTab(
    "the focus stays, in sight, and leaves shortcuts alone",
    { view: "experiment", model: "tiny" },
    keys,
    {},
  );

  const blocked = { view: "experiment", model: "gpt2", text: TEXT, changes: "self.blocked.2.1" };
  inTab("a cell that the user blocked is not like the mask", blocked, async (page) => {
    const size = await page.locator("#experiment-map .row-label").count();
    await ui.pointAt(page, "#experiment-map", [size, size], 1, 2);
    assert.doesNotMatch(await page.textContent("#tooltip"), /your change/);
    await ui.pointAt(page, "#experiment-map", [size, size], 2, 1);
    const [cell, cross] = await Promise.all(
      [".cursor", "g .cross"].map((part) => page.locator(`#experiment-map ${part}`).boundingBox()),
    );
    ui.assertNear(cross.x + cross.width / 2, cell.x + cell.width / 2, 1);
    ui.assertNear(cross.y + cross.height / 2, cell.y + cell.height / 2, 1);
    assert.match(await saved(page, "#workbench"), />blocked by you</);
  });
}

suite(
  "guidance",
  [defaults, exported, errors, reference, screens],
  ["bert", "gpt2", "t5", "llama"],
);
