/**
 * Everything that the page shows follows from this one state, and all of it is in the link. A view
 * that cannot use a value, such as layer 9 of 6, works around it and leaves it as it is.
 *
 * A new field needs a default here, and may belong in OF_MODEL or FOLLOWS_FROM. One that counts
 * tokens must also be carried over edits of the text, in model/marks.js.
 */

const DEFAULTS = {
  view: "explore",
  model: "",
  /** Null stands for the model's example. */
  text: /** @type {string | null} */ (null),
  target: /** @type {string | null} */ (null),
  /** Text past the model's limit is left out. */
  truncate: false,
  /** The input is the ids below, even though the model could read text. */
  ids: false,
  tokens: /** @type {string | null} */ (null),
  targetTokens: /** @type {string | null} */ (null),
  /** Generated text that the other views read after the prompt, or as the target. */
  result: /** @type {string | null} */ (null),

  /** A chat model is to continue the text, and not to converse. */
  plain: false,
  system: "",
  /** By number: the user's, the model's, and so on to the user's last. Its answer is generated. */
  messages: /** @type {Record<string, string>} */ ({}),
  /** For those of the model's that were cut short, by the same number: after how many tokens. */
  cuts: /** @type {Record<string, string>} */ ({}),
  /** The next message, not yet sent. */
  draft: "",
  /** If given, the other views read the conversation and this much of its answer, and not `text`. */
  reply: /** @type {string | null} */ (null),

  /** "" leaves the choice to the model. */
  kind: "",
  layer: 0,
  head: 0,
  /** The token being followed in the input, the target and a generation. -1 leaves it to the view. */
  follow: -1,
  followTarget: -1,
  followNew: -1,

  sort: "",
  /** Whether Explore names cross-attention's rows as "read" or "written". "" leaves it to the view. */
  rows: "",
  words: false,
  hideSpecial: false,
  linear: false,

  /** For Transformer-XL. Null stands for the model's own length. */
  segment: /** @type {string | null} */ (null),
  memory: /** @type {string | null} */ (null),
  /** For Reformer. */
  round: 0,
  byBucket: false,

  step: "embedding",

  /** An experiment, as model/changes.js spells it. */
  changes: /** @type {string[]} */ ([]),

  /** "" leaves the method and the baseline ("zero" or a token's id) to the view. */
  method: "",
  baseline: "",
  /** The id of the logit to explain; negative is the predicted one. */
  output: -1,

  /** What Circuits compares the input with, and its two answers. Null stands for the example. */
  contrast: /** @type {string | null} */ (null),
  contrastTokens: /** @type {string | null} */ (null),
  answer: /** @type {string | null} */ (null),
  versus: /** @type {string | null} */ (null),
  /** Whether a space comes before the answers: "yes" or "no". "" leaves it to the view. */
  spaced: "",
  /** "exact" or "gradient". "" leaves it to the view. */
  patching: "",

  /** The most new tokens. Null leaves it to the view. */
  length: /** @type {string | null} */ (null),
  temperature: 0,
  seed: 1,
  /** After how many tokens the user stopped the generation; negative if not. */
  stopped: -1,
  /** Generate shows `layer` and `head`, and not the mean over all. */
  oneLayer: false,
  oneHead: false,

  /** The API's routes that are open, and the requests that were edited, by operation id. */
  routes: /** @type {string[]} */ ([]),
  requests: /** @type {Record<string, string>} */ ({}),

  /** The other models' own fields, by "field.model". */
  parked: /** @type {Record<string, string>} */ ({}),
};

/**
 * @typedef {typeof DEFAULTS} State
 * @typedef {keyof State} Name
 * @typedef {Partial<State> | ((now: State) => Partial<State>)} Change
 */

/** @type {Name[]} These mean nothing to another model, so each model keeps its own. */
const OF_MODEL = [
  "ids",
  "tokens",
  "targetTokens",
  "contrastTokens",
  "result",
  "reply",
  "follow",
  "followTarget",
  "followNew",
  "segment",
  "memory",
  "changes",
  "baseline",
  "output",
  "stopped",
];

/** @type {Name[]} What the user typed for every model to read. */
const TEXTS = ["text", "target", "system", "messages", "contrast", "answer", "versus"];
/** @type {Name[]} */
const TYPED = [
  ...TEXTS,
  "ids",
  "tokens",
  "targetTokens",
  "contrastTokens",
  "cuts",
  "draft",
  "requests",
];

const GENERATION =
  "text truncate tokens plain system messages segment memory length temperature seed".split(" ");

/** A field goes back to its default when one of those that it was made from changes. */
const FOLLOWS_FROM = {
  tokens: ["text", "result"],
  targetTokens: ["text", "target", "result"],
  contrastTokens: ["contrast"],
  result: ["text", "target"],
  cuts: ["messages"],
  reply: ["system", "messages"],
  output: ["reply"],
  stopped: GENERATION,
  followNew: GENERATION,
};

/**
 * @param {State} state
 * @param {Change} given
 * @returns {State}
 */
export function applyChange(state, given) {
  const change = typeof given === "function" ? given(state) : given;
  const changed = Object.entries(change).flatMap(([name, value]) =>
    value === state[/** @type {Name} */ (name)] ? [] : name,
  );
  /** @param {string[]} names */
  const madeFrom = (names) =>
    Object.entries(FOLLOWS_FROM).flatMap(([name, sources]) =>
      sources.some((source) => names.includes(source)) ? /** @type {Name} */ (name) : [],
    );
  const outdated = madeFrom(changed).map((name) => [name, DEFAULTS[name]]);
  // A new text outdates what the other models generated too.
  const generated = madeFrom(TEXTS.filter((name) => changed.includes(name))).filter(
    (name) => !TYPED.includes(name),
  );
  const parked = Object.entries(state.parked).filter(
    ([key]) => !generated.some((name) => key.startsWith(`${name}.`)),
  );
  return {
    ...state,
    ...Object.fromEntries(outdated),
    parked: Object.fromEntries(parked),
    ...change,
  };
}

/**
 * The change that parks one model's own fields, and brings back the next one's.
 * @param {string} shown  The model on the page, for a state that names none.
 * @param {string} next
 * @returns {Change}
 */
export const switchingModel = (shown, next) => (state) => {
  const parked = new Map(Object.entries(state.parked));
  const own = OF_MODEL.map((name) => {
    if (!isDefault(state, name)) parked.set(`${name}.${state.model || shown}`, String(state[name]));
    const text = parked.get(`${name}.${next}`);
    parked.delete(`${name}.${next}`);
    return [name, parseValue(text, DEFAULTS[name])];
  });
  return { ...Object.fromEntries(own), model: next, parked: Object.fromEntries(parked) };
};

/** @param {Name} name */
export const resetting = (name) => ({ [name]: DEFAULTS[name] });

/**
 * Keeps the view, the model and what was typed, and undoes this model's other choices.
 * @param {State} state
 * @returns {State}
 */
export function withoutSettings(state) {
  const { view, model, parked } = state;
  const typed = Object.fromEntries(TYPED.map((name) => [name, state[name]]));
  return { ...DEFAULTS, ...typed, view, model, parked };
}

/**
 * @param {State} state
 * @param {Name} name
 */
const isDefault = (state, name) => JSON.stringify(state[name]) === JSON.stringify(DEFAULTS[name]);

/**
 * @param {unknown} value
 * @returns {value is Record<string, string>}
 */
const isRecord = (value) => value instanceof Object && !Array.isArray(value);

/**
 * @param {string | null | undefined} text
 * @param {unknown} fallback  Its type says how to read the text.
 */
function parseValue(text, fallback) {
  if (typeof text !== "string") return fallback;
  if (typeof fallback === "boolean") return text === "true";
  if (typeof fallback === "number") return Number.isFinite(Number(text)) ? Number(text) : fallback;
  return Array.isArray(fallback) ? text.split(",").filter(Boolean) : text;
}

/**
 * What a link says in the words of an earlier release, which had one followed token, one experiment on the
 * attention being shown, and a layer and a head of Generate's own.
 * @param {URLSearchParams} params
 * @returns {Partial<State>}
 */
function readOlderFields(params) {
  const [position, layer, head] = ["position", "fromLayer", "fromHead"].map((name) =>
    parseInt(params.get(name) ?? ""),
  );
  const changes = ["causal", "padding", "blocked", "off"].flatMap((what) =>
    (params.get(what)?.split(",") ?? []).map((item) => {
      const at = what === "causal" ? [Number(item === "on")] : item.split("-");
      return [params.get("kind"), what, ...at].join(".");
    }),
  );
  return {
    ...(position >= 0 && { follow: position, followTarget: position }),
    ...(layer >= 0 && { layer, oneLayer: true }),
    ...(head >= 0 && { head, oneHead: true }),
    ...(changes.length > 0 && { changes }),
  };
}

/**
 * @param {string} fragment
 * @returns {State}
 */
export function parseState(fragment) {
  const params = new URLSearchParams(fragment.replace(/^#/, ""));
  const entries = Object.entries(DEFAULTS).map(([name, fallback]) => {
    if (!isRecord(fallback)) return [name, parseValue(params.get(name), fallback)];
    const items = [...params].filter(([key]) => key.startsWith(`${name}.`));
    return [name, Object.fromEntries(items.map(([key, v]) => [key.slice(name.length + 1), v]))];
  });
  return { ...Object.fromEntries(entries), ...readOlderFields(params) };
}

/**
 * A fragment rather than a query, so that the user's text stays out of proxies' logs.
 * @param {State} state
 */
export function formatState(state) {
  const entries = Object.entries(state).flatMap(([name, value]) => {
    if (isRecord(value)) return Object.entries(value).map(([key, v]) => [`${name}.${key}`, v]);
    return isDefault(state, /** @type {Name} */ (name)) ? [] : [[name, String(value)]];
  });
  return `#${new URLSearchParams(entries)}`;
}

/**
 * A list with an item added, or taken out if it was there.
 * @param {string[]} list
 * @param {string} item
 */
export const toggled = (list, item) =>
  list.includes(item) ? list.filter((other) => other !== item) : [...list, item];

/**
 * An index from the URL, made valid for a list that may since have shrunk.
 * @param {number} index
 * @param {number} count
 */
export function clampIndex(index, count) {
  return Math.max(0, Math.min(Math.trunc(index), count - 1));
}
