/** Everything that the page shows follows from this state, which lives in the URL's fragment. */

const DEFAULTS = {
  view: "explore",
  model: "",
  /** The input is token ids, even though the model could read text. */
  ids: false,
  /** Null stands for the model's example. */
  text: /** @type {string | null} */ (null),
  target: /** @type {string | null} */ (null),

  /** "" leaves the choice to the model. */
  kind: "",
  layer: 0,
  head: 0,
  /** The token being followed; negative leaves the choice to the view. */
  position: -1,

  sort: "",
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

  /** "on", "off", or "" for the model's own. */
  causal: "",
  /** Key positions, "query-key" cells and "layer-head" heads. */
  padding: /** @type {string[]} */ ([]),
  blocked: /** @type {string[]} */ ([]),
  off: /** @type {string[]} */ ([]),

  /** "" leaves the method and the baseline ("zero" or a token's id) to the view. */
  method: "",
  baseline: "",
  /** The id of the logit to explain; negative is the predicted one. */
  output: -1,

  length: 24,
  temperature: 0,
  seed: 1,
  /** Negative is the mean over all. */
  fromLayer: -1,
  fromHead: -1,
};

/** @typedef {typeof DEFAULTS} State */

/** Undoes every change made in the Experiment view. */
export const NO_EXPERIMENT = { causal: "", padding: [], blocked: [], off: [] };

/** Goes back to the model's example, and drops what was chosen among the old input's tokens. */
export const NO_INPUT = { ...NO_EXPERIMENT, text: null, target: null, position: -1, output: -1 };

/**
 * Keeps the view, the model and what was typed, and undoes every other choice.
 * @param {State} state
 * @returns {State}
 */
export function withoutSettings({ view, model, ids, text, target }) {
  return { ...DEFAULTS, view, model, ids, text, target };
}

/**
 * @param {string} text
 * @param {unknown} fallback  Its type says how to read the text.
 */
function parseValue(text, fallback) {
  if (typeof fallback === "boolean") return text === "true";
  if (typeof fallback === "number") return Number.isFinite(Number(text)) ? Number(text) : fallback;
  return Array.isArray(fallback) ? text.split(",").filter(Boolean) : text;
}

/**
 * @param {string} fragment
 * @returns {State}
 */
export function parseState(fragment) {
  const params = new URLSearchParams(fragment.replace(/^#/, ""));
  const entries = Object.entries(DEFAULTS).map(([name, fallback]) => {
    const text = params.get(name);
    return [name, text === null ? fallback : parseValue(text, fallback)];
  });
  return Object.fromEntries(entries);
}

/**
 * A fragment rather than a query, so that the user's text stays out of proxies' logs.
 * @param {State} state
 */
export function formatState(state) {
  const params = new URLSearchParams();
  for (const [name, fallback] of Object.entries(DEFAULTS)) {
    const value = state[/** @type {keyof State} */ (name)];
    if (JSON.stringify(value) !== JSON.stringify(fallback)) params.set(name, String(value));
  }
  return `#${params}`;
}

/**
 * The change that adds an item to one of the state's lists, or takes it out.
 * @param {"padding" | "blocked" | "off"} name
 * @param {string} item
 * @returns {(now: State) => Partial<State>}
 */
export function toggling(name, item) {
  return ({ [name]: list }) => ({
    [name]: list.includes(item) ? list.filter((other) => other !== item) : [...list, item],
  });
}

/**
 * An index from the URL, made valid for a list that may since have shrunk.
 * @param {number} index
 * @param {number} count
 */
export function clampIndex(index, count) {
  return Math.max(0, Math.min(Math.trunc(index), count - 1));
}
