/** Generate with a chat model: the conversation, its shading, and the way to the other views. */
import assert from "node:assert/strict";
import * as ui from "./harness.js";
import { CHAT, copied, curled, download, holdStreams, inTab, server, suite } from "./suite.js";

const OPEN = { view: "generate", model: "gpt2", length: 5 };
const ASKED = { ...OPEN, system: "it is on", "messages.0": "the cat sat" };
const MESSAGES = [
  { role: "system", content: "it is on" },
  { role: "user", content: "the cat sat" },
];

const bubbles = (page) => ui.texts(page, ".message .passage");
const mean = (numbers) => numbers.reduce((a, b) => a + b) / numbers.length;

async function say(page, message) {
  await page.fill("#draft", message);
  await page.keyboard.press("Enter");
  await ui.settled(page);
}

async function answerTo(messages, more = {}) {
  const body = { model: "gpt2", messages, max_new_tokens: OPEN.length, ...more };
  return (await server.post("/v1/generate", body)).results[0];
}

function talking() {
  inTab("goes turn by turn as the API does, and back", OPEN, async (page) => {
    const messages = [{ role: "user", content: "<b>cat</b>" }];
    await say(page, "<b>cat</b>");
    messages.push({ role: "assistant", content: (await answerTo(messages)).text });
    await say(page, "a dog");
    messages.push({ role: "user", content: "a dog" });
    const all = [...messages.map(({ content }) => content), (await answerTo(messages)).text];
    assert.deepEqual(await bubbles(page), all);
    assert.equal(await ui.focusedId(page), "draft");

    await ui.back(page);
    assert.equal((await bubbles(page)).length, 2);
    assert.equal(await page.inputValue("#draft"), "a dog");
    await ui.click(page, "#form-plain");
    assert(await page.isVisible("#source"));
    await ui.click(page, "#form-chat");
    await ui.assertSameAfterReload(page);
  });

  inTab("keeps what is typed while an answer streams in", ASKED, async (page) => {
    await holdStreams(page, 2);
    await page.click("text=Run again");
    await page.waitForSelector("#progress:has-text('2 tokens.')");
    await page.type("#draft", "a d");
    await page.evaluate(() => window.releaseTail());
    await ui.settled(page);
    await page.keyboard.type("og");
    assert.equal(await page.inputValue("#draft"), "a dog");
  });

  inTab("leaves a stopped answer so when the next message is taken back", ASKED, async (page) => {
    const whole = await bubbles(page);
    await holdStreams(page, 2);
    await page.click("text=Run again");
    await page.waitForSelector("#progress:has-text('2 tokens.')");
    await ui.click(page, "#run");
    const stopped = await bubbles(page);
    assert.notDeepEqual(stopped, whole);

    await page.reload();
    await ui.settled(page);
    await say(page, "a dog");
    const answered = await bubbles(page);
    await say(page, "a mat");
    await ui.click(page, "#take-back");
    assert.deepEqual(await bubbles(page), answered);
    await ui.assertSameAfterReload(page);
    await ui.click(page, "#take-back");
    assert.deepEqual(await bubbles(page), stopped);
    await ui.click(page, "#continue");
    assert.deepEqual(await bubbles(page), whole);
  });

  inTab("is the API view's example of chat", { view: "api" }, async (page) => {
    const route = page.locator(".route:has(summary code:text('/v1/chat/completions'))");
    await route.locator("summary").first().click();
    await route.locator("button:text('Send')").click();
    await route.locator(".reply-status:text('200 OK')").waitFor();
  });

  inTab("gives back a message that is too long", ASKED, async (page) => {
    const long = "the cat ".repeat(40);
    await say(page, long);
    assert.match(await page.textContent("main .error"), /^The conversation is too long/);
    await ui.click(page, "text=Take back the last message");
    assert.equal(await page.inputValue("#draft"), long);
    assert.equal((await bubbles(page)).length, 3);
  });
}

function looking() {
  const byKeys = async (page) => {
    await page.focus("#answer-text");
    for (let i = 0; i < OPEN.length; i++) await page.keyboard.press("ArrowLeft");
    const word = await page.textContent("#answer-text .query");
    const { attention, pieces, groups } = await answerTo(MESSAGES, {
      return: ["attention"],
      reduce: { groups: "messages", heads: "mean" },
    });
    const count =
      pieces.findIndex(
        (_, i) =>
          pieces
            .slice(0, i + 1)
            .join("")
            .trim() === word,
      ) + 1;
    const shares = await page.$$eval("#message-shares data", (all) =>
      all.map(({ value }) => +value),
    );
    const weightOn = (layers, key) =>
      mean(layers.flatMap(([rows]) => rows.slice(0, count).map((row) => row[key])));
    groups.forEach((_, group) => ui.assertNear(shares[group], weightOn(attention, group)));
    ui.assertNear(mean(shares) * shares.length, 1);

    const shading = () =>
      page.$$eval(".user span", (all) => all.map(({ style }) => style.backgroundColor));
    const first = await shading();
    const byToken = await answerTo(MESSAGES, { return: ["attention"], reduce: { heads: "mean" } });
    const start = byToken.key_pieces.lastIndexOf(":", byToken.key_pieces.indexOf(" cat")) + 1;
    const weights = first.map((_, i) => weightOn(byToken.attention, start + i));
    // In the dark theme, more weight is more green.
    const greens = first.map((colour) => Number(colour.split(",")[1]));
    const order = (values) => [...values.keys()].sort((i, j) => values[i] - values[j]);
    assert.deepEqual(order(greens), order(weights));
    await page.keyboard.press("ArrowRight");
    assert.notDeepEqual(await shading(), first);

    assert.match(await curled(page, "#generation"), /"groups":\[{"text":"it is on"/);
    const saved = String(await download(page, '#looked [aria-label="Save as SVG"]'));
    assert.match(saved, /attention to each message, mean of layers, mean of heads/);
    await ui.assertFitsWidth(page);
  };
  inTab(
    "shares a word's attention among the messages as the API does",
    ASKED,
    byKeys,
    ui.DARK_PHONE,
  );

  inTab(
    "says that attention is no cause, and asks Attribution",
    { ...ASKED, text: "a dog", method: "gradient_x_input" },
    async (page) => {
      assert.match(await page.textContent("#looked"), /where the model looked, not what caused/);
      await ui.click(page, "#answer-text span >> nth=0");
      await ui.click(page, "#attribute-word");
      const { tokens } = await answerTo(MESSAGES);
      const { prompt } = await server.post("/v1/tokenize", { model: "gpt2", messages: MESSAGES });
      assert.equal(await page.textContent(".passage"), prompt);
      const [said] = JSON.parse(await curled(page, "#answer")).attributed;
      assert.equal(said.id, tokens[0]);

      await ui.back(page);
      await ui.click(page, "#explore-result");
      assert.match(await copied(page, "#head-card >> text=Copy as curl"), /continue_final_message/);
      await ui.click(page, "text=Read a text instead");
      assert.equal(await page.textContent(".passage"), "a dog");
    },
  );

  const quick = { ...ASKED, method: "gradient_x_input" };
  inTab("explains a later word after the answer's start, and only there", quick, async (page) => {
    await ui.click(page, "#answer-text span >> nth=-1");
    const word = await page.textContent("#answer-text .query");
    await ui.click(page, "#attribute-word");
    const { text } = await answerTo(MESSAGES);
    const { prompt } = await server.post("/v1/tokenize", { model: "gpt2", messages: MESSAGES });
    const start = text.slice(0, text.lastIndexOf(word)).trimEnd();
    assert.notEqual(start, "");
    assert.equal((await page.textContent(".passage")).trimEnd(), prompt + start);
    await ui.click(page, "text=Read a text instead");
    assert.equal(await page.getAttribute("#output-0", "aria-pressed"), "true");
  });

  const marked = { ...ASKED, view: "experiment", reply: "", changes: "self.padding.1", follow: 2 };
  inTab("keeps its experiment through a visit to Circuits", marked, async (page) => {
    const before = await ui.stateOf(page);
    for (const view of ["circuits", "experiment"]) await ui.click(page, `#tab-${view}`);
    assert.deepEqual(await ui.stateOf(page), before);
  });
}

suite("a conversation", [talking, looking], ["gpt2"], CHAT);
