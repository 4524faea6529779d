/**
 * Acts at random in every view, and checks that a reload gives the same picture: whatever the user
 * did is then in the link. It finds the views and their controls on the page, so it covers new ones.
 */
import assert from "node:assert/strict";
import * as ui from "./harness.js";
import { CHAT, inTab, server, suite } from "./suite.js";

const FIRST_SEED = Number(process.env.SEED ?? 1);
const [WALKS, RELOADS] = process.env.LONG ? [6, 3] : [1, 1];
const ACTIONS = 7;
const MODELS = ["bert", "gpt2", "t5", "bart", "reformer", "transfo-xl-pre"];
const TEXTS = ["the cat sat", "a cat sat on the mat.", "3 4 5 6", "Zoë 😀 <b>&=#", "9 July 2014"];

/** What can be used, by sort, so that a hundred chips do not crowd out one switch. */
const CONTROLS = [
  "#model, #input-mode, #drop-result",
  "#prompt textarea, #draft, .route[open] textarea",
  "#controls select, #view select",
  "#controls input",
  "#view input, #view button[id]:not(.chip, .tile, .head-switch), .route > summary",
  "#view button.chip, .passage span",
  "#view .tile, #view .head-switch",
  "#view .plot",
];

/** Park and Miller's generator. Gives a whole number below `count`. */
function generator(seed) {
  let value = (seed * 2654435761) % 2147483647 || 1;
  return (count) => (value = (value * 48271) % 2147483647) % count;
}

/** Uses one control as its sort is used, and says what it did. */
async function act(page, below) {
  const usable = await Promise.all(
    CONTROLS.map((sort) => page.locator(`:is(${sort}):not([aria-disabled]):visible`).all()),
  );
  const pick = (list) => list[below(list.length)];
  const control = pick(pick(usable.filter((all) => all.length > 0)));
  const { name, type, options, width, height } = await control.evaluate((element) => ({
    name: element.id || element.textContent || element.closest("svg").id,
    type: element.type,
    options: element.length,
    ...element.getBoundingClientRect().toJSON(),
  }));
  const typed = { textarea: pick(TEXTS), number: String(1 + below(6)) }[type];
  if (typed) {
    await control.fill(typed);
    await control.press("Enter");
  } else if (type === "select-one") {
    await control.selectOption({ index: below(options) });
  } else if (name === "input-mode") {
    const label = await control.textContent();
    await control.click();
    await page.waitForSelector(`#input-mode:not(:text("${label}"))`);
  } else {
    const position = { x: (width * (2 + below(7))) / 10, y: (height * (2 + below(7))) / 10 };
    // Cells lie over their plot, and a word may wrap.
    await control.click(type ? {} : { position, force: true });
  }
  await ui.settled(page);
  return typed ? `${name}=${typed}` : name;
}

async function walk(page, seed, views = "#tabs a") {
  const below = generator(seed);
  const story = [`SEED=${seed}`];
  const tabs = await page.$$eval(views, (all) => all.map(({ id }) => id));
  for (const tab of tabs.flatMap((id) => new Array(RELOADS).fill(id))) {
    await ui.click(page, `#${tab}`);
    story.push(tab);
    for (let i = 0; i < ACTIONS; i++) story.push(await act(page, below));
    await page.mouse.move(0, 0);
    await page.waitForFunction(
      () => location.href === document.querySelector("#tabs [aria-current]").href,
    );
    if (below(4) === 0) {
      await ui.back(page);
      story.push("Back");
    }
    assert.doesNotMatch(
      await page.textContent("main"),
      /NaN|undefined|The page failed/,
      story.join(", "),
    );
    await ui.assertSameAfterReload(page, story.join(", "));
  }
}

function atRandom() {
  for (let seed = FIRST_SEED; seed < FIRST_SEED + WALKS; seed++) {
    const model = MODELS[(seed + 1) % MODELS.length];
    inTab(`a reload gives the same picture, seed ${seed}`, { view: "api" }, async (page) => {
      await ui.visit(page, server, { model, length: 4 });
      await walk(page, seed);
    });
  }
  const chatting = { view: "generate", model: "gpt2", length: 4, "messages.0": TEXTS[0] };
  inTab("and so it does in a conversation", chatting, (page) =>
    walk(page, FIRST_SEED, "#tab-generate"),
  );
}

suite("the link", [atRandom], MODELS, CHAT);
