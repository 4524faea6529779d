/** What holds in every view: links, saving, errors, the keyboard, the key and users' text. */
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import * as ui from "./harness.js";
import { browser, copied, curled, download, forward, inTab, server, suite, TINY } from "./suite.js";

function takeAway() {
  inTab("keeps the state in the link", {}, async (page) => {
    await page.selectOption("#model", "gpt2");
    await ui.type(page, "#source", "a&b=c #1, 100%");
    for (const control of ["#tile-1-1", "#words"]) await ui.click(page, control);
    const [link, shown] = [await copied(page, "#copy-link"), await page.textContent("#view")];
    await page.goto("about:blank");
    await page.goto(link);
    await ui.settled(page);
    assert.equal(await page.inputValue("#source"), "a&b=c #1, 100%");
    assert.equal(await page.textContent("#view"), shown);
  });

  const quoted = { model: "gpt2", text: `it's "$HOME" \\ 한`, layer: 1 };
  inTab("copies a curl command that gives the picture's numbers", quoted, async (page) => {
    const stdout = await curled(page, "#head-card");
    const { attention } = await forward({ model: "gpt2", text: quoted.text });
    assert.deepEqual(JSON.parse(stdout).attention, [[[attention[1][0][0]]]]);
  });

  inTab("saves pictures", { model: "gpt2", text: "a<b\u0001\ufffe\uffff" }, async (page) => {
    for (const owner of ["#overview", "figure:has(#head-map)", "figure:has(#head-lines)"]) {
      const vector = String(await download(page, `${owner} [aria-label="Save as SVG"]`));
      assert.match(vector, owner === "#overview" ? />L1 H1</ : />&lt;</);
      // A PNG is drawn from the SVG, which must therefore be well-formed.
      const png = await download(page, `${owner} [aria-label="Save as PNG"]`);
      assert.equal(png.toString("latin1", 1, 4), "PNG");
      assert.equal(png.readUInt32BE(16), 2 * Math.round(vector.match(/width="([\d.]+)"/)[1]));
    }
  });

  inTab("draws the reference from /openapi.json", { view: "api" }, async (page) => {
    const { paths, components } = await (await fetch(`${server.url}/openapi.json`)).json();
    assert.deepEqual(await ui.texts(page, ".route > summary code"), Object.keys(paths));
    const streamed = await ui.texts(page, "#route-generate h3:has-text('stream') + dl dt code");
    for (const name of Object.keys(components.schemas.GenerateEvent.properties))
      assert(streamed.includes(name), name);
    await page.click("#route-mask > summary");
    const fields = await ui.texts(page, "#route-mask dt code");
    const { schema, example } = paths["/v1/mask"].post.requestBody.content["application/json"];
    const { properties } = components.schemas[schema.$ref.split("/").at(-1)];
    for (const name of Object.keys(properties)) assert(fields.includes(name));
    await page.click("#route-mask >> text=Send");
    const shown = await page.textContent("#route-mask .reply:visible");
    assert.deepEqual(JSON.parse(shown), await server.post("/v1/mask", example));
    await ui.click(page, "#theme");
    assert(await page.isVisible("#route-mask .reply"), "A new theme must not close the route.");
  });
}

function everywhere() {
  inTab("keeps Korean, emoji and markup as text", { model: "gpt2" }, async (page) => {
    for (const text of ["고양이 😀 잔다", "<script>alert(1)</script><img src=x>"]) {
      await ui.visit(page, server, { model: "gpt2", words: true, length: 2 });
      await ui.type(page, "#source", text);
      assert.equal(await page.textContent(".passage"), text);
      const words = await ui.texts(page, "#head-map .row-label");
      assert.equal(words.join(""), text.replaceAll(" ", ""));
      assert.equal(
        (await ui.texts(page, ".passage span")).join("").replaceAll(" ", ""),
        words.join(""),
      );
      for (const view of ["computation", "experiment", "generate", "explore"]) {
        await ui.click(page, `#tab-${view}`);
        await page.waitForSelector(`[data-view=${view}] #view[aria-busy=false] .chart`);
        assert.equal(await page.locator("main :is(script, img, .error)").count(), 0);
      }
    }
  });

  inTab("puts the server's error beside the field at fault", { model: "tiny" }, async (page) => {
    await ui.type(page, "#source", "1 2 99");
    const shown = await page.textContent(".field:has(#source[aria-invalid]) .error");
    assert.match(shown, /^The id at position 2 is 99, .* ids 0 to 9/);
    await ui.type(page, "#source", "1 2 9");
    assert.equal(await page.locator(".error:visible, [aria-invalid], .stale").count(), 0);
    await ui.visit(page, server, { model: "t5", ids: true, targetTokens: "1 x" });
    assert.match(await page.textContent("#target-field .error"), /The id at position 1 is/);
  });

  inTab("offers to try again when the server does not answer", { model: "tiny" }, async (page) => {
    await page.route("**/v1/forward", (route) => route.abort(), { times: 1 });
    await ui.type(page, "#source", "8 9");
    assert.match(await page.textContent("#notices .error"), /did not answer/);
    await ui.click(page, "text=Try again");
    assert.deepEqual(await ui.texts(page, "#head-map .row-label"), ["8", "9"]);
  });

  inTab("shows that it waits, and drops a stale reply", { model: "tiny" }, async (page) => {
    let hold;
    const held = new Promise((resolve) => (hold = resolve));
    await page.route("**/v1/forward", hold, { times: 1 });
    await page.fill("#source", "7 7 7");
    const slow = await held;
    assert.equal(await page.textContent("#status"), "Computing…");
    const dropped = page.waitForEvent("requestfailed");
    await ui.type(page, "#source", "8 9");
    await slow.continue();
    await dropped;
    assert.deepEqual(await ui.texts(page, "#head-map .row-label"), ["8", "9"]);
  });

  inTab("works by keyboard", { model: "tiny" }, async (page) => {
    await page.focus("#sort");
    for (const key of ["Tab", "ArrowRight", "Enter"]) await page.keyboard.press(key);
    await ui.settled(page);
    assert.equal(await page.locator("#tile-0-1[aria-pressed=true]:focus").count(), 1);
    await ui.visit(page, server, { model: "tiny", view: "experiment" });
    await page.focus("#experiment-map");
    for (const key of ["ArrowDown", "ArrowRight", "Enter"]) await page.keyboard.press(key);
    await ui.settled(page);
    assert.equal(await page.textContent("#tooltip"), "1: 2 → 1: 2 (your change) blocked");
  });

  const everyView = async (page) => {
    const steps = ["positions", "qkv", "scores", "residual", "ffn", "predictions"];
    const scenes = [
      ...steps.map((step) => ({ view: "computation", step })),
      ...["explore", "experiment", "generate"].map((view) => ({ view })),
    ];
    for (const model of ["t5", "bert-sequence", "bert-bare", "marian"]) {
      for (const scene of scenes) {
        await ui.visit(page, server, {
          model,
          ids: true,
          kind: "cross",
          layer: 99,
          length: 3,
          ...scene,
        });
        assert.deepEqual(await ui.texts(page, ".error:visible"), [], page.url());
        await ui.assertFitsWidth(page);
      }
    }
    assert.equal(await page.getAttribute("html", "data-theme"), "dark");
    await ui.click(page, "#theme");
    assert.equal(await page.getAttribute("html", "data-theme"), "light");
  };
  inTab("fits a phone, with any kind of model", {}, everyView, ui.DARK_PHONE);

  test("asks for the key, and opens on a result with no model loaded", async (t) => {
    const locked = await ui.startServer({}, "--api-key", "open-sesame");
    t.after(locked.stop);
    const { page, close } = await ui.newTab(browser, locked);
    await page.goto(locked.url);
    await page.fill("#key", "wrong");
    await page.keyboard.press("Enter");
    await page.waitForSelector("#key-error");
    await page.fill("#key", "open-sesame");
    await page.keyboard.press("Enter");
    await ui.settled(page);
    assert.equal(await page.locator("#head-map").count(), 1);
    const command = await copied(page, "#head-card >> text=Copy as curl");
    assert.match(command, /Bearer \$ATTND_API_KEY/);
    assert.doesNotMatch(command + page.url(), /sesame/);
    await close();
  });

  test("a page on another origin can call the API", async (t) => {
    const site = createServer((_, response) => response.end("Another site")).listen(0, "127.0.0.1");
    await once(site, "listening");
    const page = await browser.newPage();
    t.after(() => page.close().then(() => site.close()));
    await page.goto(`http://127.0.0.1:${site.address().port}`);
    const post = (body) =>
      page.evaluate(
        async ([url, request]) => (await fetch(url, request)).json(),
        // The content type makes the browser send a preflight request.
        [
          `${server.url}/v1/forward`,
          {
            method: "POST",
            headers: { "Content-Type": "application/json" },
            body: JSON.stringify(body),
          },
        ],
      );
    assert.deepEqual(await post(TINY), await forward(TINY));
    assert.equal((await post({ tokenz: [1] })).error.param, "tokenz");
  });
}

suite("the page", [takeAway, everywhere]);
