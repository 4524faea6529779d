/** The steps of a layer: what each computes, in words and as a formula, and what it shows. */
import { tensorMatrix } from "../api/tensor.js";
import { attentionSite } from "../model/kinds.js";
import { BLOCKED, dot, markBlocked, Matrix, range } from "../model/matrix.js";
import { hasMemory, isHashed } from "../model/sparsity.js";
import { formatValue } from "../ui/format.js";
import { isCausal } from "./context.js";

/** @import { Model, PackedTensor } from "../api/types.js" */
/** @import { Quantity } from "../charts/scales.js" */
/** @import { Context } from "./context.js" */

/**
 * @typedef {object} Panel
 * @property {string} name  Also its chart's id.
 * @property {string} title
 * @property {Matrix} matrix
 * @property {Quantity} [quantity]  "computed" unless given.
 * @property {"keys"} [rows]  Queries unless given.
 * @property {"keys" | "tokens"} [columns]  Dimensions unless given. "tokens" leaves out a memory.
 * @property {Matrix} [usual]  The values that set its colour scale, if not all.
 *
 * @typedef {Record<string, PackedTensor>} Tensors
 *
 * @typedef {object} Step
 * @property {string} formula
 * @property {string} about
 * @property {Record<string, string>} [sites]  The activations to fetch, by a short name.
 * @property {"stack" | "layer"} [scope]  What its panels belong to. One head unless given.
 * @property {[string, number[]][]} [parameters]  The matrices that it multiplies by.
 * @property {(tensors: Tensors) => (Panel | false)[]} [panels]
 * @property {(tensors: Tensors, query: number) => string} [worked]  One number, worked out.
 */

/**
 * @param {Tensors} tensors
 * @param {string} name
 * @param {string} title
 * @param {Partial<Panel>} [more]
 * @returns {Panel}
 */
const panel = (tensors, name, title, more) => ({
  name,
  title,
  matrix: tensorMatrix(tensors[name]),
  ...more,
});

/**
 * @param {Context} context
 * @param {...string} points
 */
const inAttention = ({ kind, layer }, ...points) =>
  Object.fromEntries(points.map((point) => [point, attentionSite(kind, layer, point)]));

/**
 * @param {Context} context
 * @param {string} point
 */
const inLayer = ({ kind, layer }, point) => `${kind.stack}layers.${layer}.${point}`;

/** @param {Context} context */
const sublayerInput = (context) =>
  inLayer(context, context.kind.id === "cross" ? "resid_mid" : "resid_pre");

/** @param {Context} context */
const normName = ({ model }) => (model.mechanisms.norm_kind === "rms" ? "RMSNorm" : "LayerNorm");

/**
 * What a sublayer reads. Of two reversible streams, attention reads one and the feed-forward the
 * other.
 * @param {Context} context
 * @param {"X₁" | "X₂"} stream
 */
function normalized(context, stream) {
  const { norm, reversible } = context.model.mechanisms;
  const x = reversible ? stream : "X";
  return norm === "pre" ? `${normName(context)}(${x})` : x;
}

/** @param {Model} model */
export const hasLearnedPositions = ({ mechanisms }) =>
  ["learned", "axial"].includes(mechanisms.positions);

/**
 * LSH gives a token's own key a huge negative score, which must not set the colours.
 * @param {Context} context
 * @param {Tensors} tensors
 * @returns {Panel}
 */
function scoresPanel({ model, layer }, tensors) {
  const shown = panel(tensors, "scores", "Masked scores S", { columns: "keys" });
  const usual = isHashed(model, layer) && shown.matrix.map((score, i, j) => (i === j ? 0 : score));
  return { ...shown, ...(usual && { usual }) };
}

/**
 * @param {Tensors} tensors
 * @returns {Panel}
 */
const weightsPanel = ({ pattern, scores }) => ({
  name: "pattern",
  title: "Weights A",
  matrix: markBlocked(tensorMatrix(pattern), tensorMatrix(scores)),
  quantity: "weight",
  columns: "keys",
});

/**
 * "a×b + c×d + …", for the first few terms of a dot product.
 * @param {ArrayLike<number>} left
 * @param {ArrayLike<number>} right
 */
function terms(left, right) {
  const shown = range(Math.min(left.length, 2));
  const factor = (/** @type {number} */ x) => (x < 0 ? `(${formatValue(x)})` : formatValue(x));
  const products = shown.map((i) => `${factor(left[i])} × ${factor(right[i])}`);
  return products.join(" + ") + (left.length > shown.length ? " + …" : "");
}

/** @type {(context: Context) => Step} */
function embedding({ model, kind }) {
  const { embedding_norm: hasNorm, scale_embeddings: isScaled } = model.mechanisms;
  const addsPositions = `${kind.stack}pos_embed` in model.activations;
  const scaling = isScaled ? " · √D" : "";
  const sum = `E[token]${scaling}${addsPositions ? " + P[position]" : ""}`;
  return {
    formula: `X = ${hasNorm ? `LayerNorm(${sum})` : sum}`,
    about:
      "Each token picks its row of a learned table. " +
      (addsPositions
        ? "Attention cannot see order, so a vector for the position is added."
        : "This model adds no position here: order comes in with the scores.") +
      (hasNorm ? " A token type's vector, if the model has them, is added before the norm." : ""),
    scope: "stack",
    sites: {
      embed: `${kind.stack}embed`,
      input: `${kind.stack}layers.0.resid_pre`,
      ...(addsPositions && { position: `${kind.stack}pos_embed` }),
    },
    panels: (tensors) => [
      panel(tensors, "embed", `Embeddings E${scaling}`, { quantity: "parameter" }),
      addsPositions &&
        panel(tensors, "position", "Positions P", {
          quantity: hasLearnedPositions(model) ? "parameter" : "computed",
        }),
      panel(tensors, "input", "First layer's input X"),
    ],
  };
}

/** @type {(context: Context) => Step} */
function positionalEncoding({ model }) {
  const { positions: kind, relative_bias: hasBias } = model.mechanisms;
  const own = {
    sinusoidal:
      "This model's own waves are shown too: some models put all the sines before all the cosines.",
    learned: "This model learned its positions, which are shown beside the fixed waves.",
    rotary: "This model adds nothing: it rotates Q and K by angles of such frequencies.",
    axial: "This model learned its positions as a grid: a row's vector beside a column's.",
    xl: "This model adds nothing: such waves of the distance from query to key enter its scores.",
  }[kind];
  const none = hasBias
    ? "This model uses a learned bias on the scores instead, so the waves are only for comparison."
    : "This model adds no positions, so the waves are only for comparison.";
  return {
    formula: "P[p, 2i] = sin(p / 10000^(2i/D))    P[p, 2i+1] = cos(p / 10000^(2i/D))",
    about: `The original Transformer marks each position with waves, fast in the first dimensions and slow in the last. ${own ?? none}`,
  };
}

/** @type {(context: Context) => Step} */
function projections(context) {
  const { sizes, mechanisms } = context.model;
  const x = normalized(context, "X₂");
  const sharesKeys = isHashed(context.model, context.layer);
  const memory = context.kind.id === "cross" ? "encoder output" : x;
  const shape = [sizes.d_model, sizes.d_head];
  return {
    formula: `Q = ${x} · Wq    K = ${sharesKeys ? "RMSNorm(Q)" : `${memory} · Wk`}    V = ${memory} · Wv`,
    about:
      "Each head makes three short vectors of a token: what it looks for, what it can be found by, and what it passes on." +
      (mechanisms.positions === "rotary" ? " Q and K are shown after their rotation." : "") +
      (sharesKeys
        ? " Here a key is its own query at a standard size, so that both hash alike."
        : "") +
      (hasMemory(context.model) ? " The memory's keys and values are not shown." : "") +
      (sizes.key_heads < sizes.heads ? " Several heads share one K and V." : ""),
    sites: { x: sublayerInput(context), ...inAttention(context, "q", "k", "v") },
    parameters: (sharesKeys ? ["Wq", "Wv"] : ["Wq", "Wk", "Wv"]).map((name) => [name, shape]),
    panels: (tensors) => [
      panel(tensors, "x", "Input X"),
      panel(tensors, "q", "Queries Q"),
      panel(tensors, "k", "Keys K", { rows: "keys" }),
      panel(tensors, "v", "Values V", { rows: "keys" }),
    ],
  };
}

/** @type {(context: Context) => Step} */
function scaledScores(context) {
  const { sizes, mechanisms } = context.model;
  const divisor = mechanisms.scale_scores ? Math.sqrt(sizes.d_head) : 1;
  const division = mechanisms.scale_scores ? ` / √${sizes.d_head}` : "";
  const hasBias = mechanisms.relative_bias && context.kind.id !== "cross";
  const isRelative = hasMemory(context.model);
  return {
    formula: isRelative
      ? `S = ((Q + u) · Kᵀ + (Q + v) · R[query − key]ᵀ)${division}`
      : `S = Q · Kᵀ${division}${hasBias ? " + bias[key − query]" : ""}`,
    about:
      "Every query meets every key in a dot product. " +
      (mechanisms.scale_scores
        ? "Dividing by the root of their width keeps the softmax from saturating."
        : "This model does not scale them.") +
      (isRelative ? " u and v are learned, and R is a projection of the distance's waves." : ""),
    sites: inAttention(context, "q", "k", "scores"),
    panels(tensors) {
      // The server's scores are already masked, so the products are worked out here.
      const [q, k, masked] = [tensors.q, tensors.k, tensors.scores].map((t) => tensorMatrix(t));
      const matrix = Matrix.from(q.rows, k.rows, (i, j) => dot(q.row(i), k.row(j)) / divisor);
      const rest = matrix.map(
        (product, i, j) => masked.at(i, j + masked.columns - k.rows) - product,
      );
      const square = /** @type {const} */ ({ columns: "tokens" });
      return [
        { name: "products", title: `Q · Kᵀ${division}`, matrix, ...square },
        hasBias && { name: "bias", title: "Bias", matrix: rest, quantity: "parameter", ...square },
        isRelative && { name: "relative", title: "The other terms", matrix: rest, ...square },
        panel(tensors, "q", "Queries Q"),
        panel(tensors, "k", "Keys K", { rows: "keys" }),
      ];
    },
    worked(tensors, query) {
      const [q, k] = [tensorMatrix(tensors.q).row(query), tensorMatrix(tensors.k).row(0)];
      return `With the first key: (${terms(q, k)})${division} = ${formatValue(dot(q, k) / divisor)}`;
    },
  };
}

/** What a query cannot see even with no causal mask, and why. */
const REACHES = {
  xl: [
    "is outside the segment and its memory",
    "A query sees only its own segment, and the memory just before that.",
  ],
  local: [
    "is outside the nearby chunks",
    "The text is cut into chunks, and a query sees only its own and those beside it.",
  ],
  lsh: [
    "is never in a nearby chunk",
    "Tokens are sorted by bucket and cut into chunks. A key met in several rounds gains the logarithm of their number, and a token's own key loses 100,000, so it is a last resort.",
  ],
  full: [],
};

/** @type {(context: Context) => Step} */
function mask(context) {
  const { model, layer } = context;
  const [outside, why] =
    REACHES[hasMemory(model) ? "xl" : (model.mechanisms.attention[layer] ?? "full")];
  const causal = isCausal(context);
  const cases = [causal && "key > query", outside && `the key ${outside}`].filter(Boolean);
  const reasons = [
    causal && "A token must not read the ones that it is to predict, so their scores become −∞.",
    why,
  ];
  return {
    formula:
      cases.length > 0 ? `S[query, key] = −∞ where ${cases.join(", or ")}` : "S is unchanged",
    about:
      reasons.filter(Boolean).join(" ") ||
      "With no causal mask, every query may see every key. Experiment has more masks to try.",
    sites: inAttention(context, "scores"),
    panels: (tensors) => [scoresPanel(context, tensors)],
  };
}

/** @type {(context: Context) => Step} */
function softmax(context) {
  return {
    formula: "A[query, key] = exp(S[query, key]) / Σ exp(S[query, ·])",
    about: "Each row of scores becomes weights that sum to 1. A blocked key gets exactly 0.",
    sites: inAttention(context, "scores", "pattern"),
    panels: (tensors) => [scoresPanel(context, tensors), weightsPanel(tensors)],
    worked(tensors, query) {
      const row = tensorMatrix(tensors.scores).row(query);
      const weights = tensorMatrix(tensors.pattern).row(query);
      const total = row.reduce((sum, score) => sum + (score === BLOCKED ? 0 : Math.exp(score)), 0);
      const sum = weights.reduce((a, b) => a + b);
      const key = row.findIndex((score) => score !== BLOCKED);
      const share =
        total > 0 &&
        `On the first visible key: exp(${formatValue(row[key])}) / ${total.toPrecision(5)} = ${formatValue(weights[key])}. `;
      return `${share || ""}The row sums to ${formatValue(sum)}.`;
    },
  };
}

/** @type {(context: Context) => Step} */
function weightedSum(context) {
  return {
    formula: "Z = A · V",
    about: "Each query takes a mixture of the values, in the proportions of its weights.",
    sites: inAttention(context, "scores", "pattern", "v", "z"),
    panels: (tensors) => [
      weightsPanel(tensors),
      panel(tensors, "v", "Values V", { rows: "keys" }),
      panel(tensors, "z", "This head's result Z"),
    ],
    worked(tensors, query) {
      const values = tensorMatrix(tensors.v);
      const column = range(values.rows).map((key) => values.at(key, 0));
      const all = tensorMatrix(tensors.pattern).row(query);
      const weights = all.subarray(-values.rows);
      const result = tensorMatrix(tensors.z).at(query, 0);
      return `In dimension 0: ${all.length > values.rows ? "the memory's part + " : ""}${terms(weights, column)} = ${formatValue(result)}`;
    },
  };
}

/** @type {(context: Context) => Step} */
function merge(context) {
  const { heads, d_head: width, d_model: modelWidth } = context.model.sizes;
  return {
    formula: `O = [Z of each of the ${heads} heads] · Wo`,
    about: "The heads' results are laid side by side, and one more matrix mixes them.",
    sites: inAttention(context, "z", "out"),
    scope: "layer",
    parameters: [["Wo", [heads * width, modelWidth]]],
    panels(tensors) {
      const parts = range(heads).map((head) => tensorMatrix(tensors.z, head));
      const matrix = Matrix.from(parts[0].rows, heads * width, (i, j) =>
        parts[Math.floor(j / width)].at(i, j % width),
      );
      return [
        { name: "merged", title: "Heads side by side", matrix },
        panel(tensors, "out", "Attention's output O"),
      ];
    },
  };
}

/** @type {(context: Context) => Step} */
function reversibleResidual(context) {
  return {
    formula: "X₁ ← X₁ + O",
    about:
      "This model has two streams. Attention reads X₂ and adds to X₁; the feed-forward reads X₁ and adds to X₂. Subtracting undoes each step, so training need not keep a layer's input.",
    scope: "layer",
    sites: { ...inAttention(context, "out"), sum: inLayer(context, "resid_mid") },
    panels: (tensors) => [
      panel(tensors, "out", "Attention's output O"),
      panel(tensors, "sum", "X₁ + O"),
    ],
  };
}

/** @type {(context: Context) => Step} */
function residual(context) {
  if (context.model.mechanisms.reversible) return reversibleResidual(context);
  const isPostNorm = context.model.mechanisms.norm === "post";
  // The API names no point between cross-attention and the feed-forward.
  const showsNorm = isPostNorm && context.kind.id !== "cross";
  return {
    formula: isPostNorm ? `X ← ${normName(context)}(X + O)` : "X ← X + O",
    about:
      "Attention's output is added to its input, so a layer only has to make a correction. " +
      (isPostNorm
        ? "Each row is then brought to a standard size."
        : `This model applies its ${normName(context)} on the way into each sublayer instead of here.`),
    scope: "layer",
    sites: {
      x: sublayerInput(context),
      ...inAttention(context, "out"),
      ...(showsNorm && { normed: inLayer(context, "resid_mid") }),
    },
    panels(tensors) {
      const out = tensorMatrix(tensors.out);
      const matrix = tensorMatrix(tensors.x).map((value, i, j) => value + out.at(i, j));
      return [
        panel(tensors, "x", "Input X"),
        panel(tensors, "out", "Attention's output O"),
        { name: "sum", title: "X + O", matrix },
        showsNorm && panel(tensors, "normed", `After ${normName(context)}`),
      ];
    },
  };
}

/** @type {(context: Context) => Step} */
function feedForward(context) {
  const { sizes, mechanisms } = context.model;
  const x = normalized(context, "X₁");
  const hidden = `${mechanisms.activation}(${x} · W1)${mechanisms.gated ? ` ⊙ (${x} · W3)` : ""}`;
  const stream = mechanisms.reversible ? "X₂" : "X";
  const sum = mechanisms.norm === "post" ? `${normName(context)}(X + F)` : `${stream} + F`;
  const points = { pre: "ffn.pre", post: "ffn.post", out: "ffn.out", result: "resid_post" };
  const up = [sizes.d_model, sizes.d_ff];
  return {
    formula: `F = ${mechanisms.gated ? `(${hidden})` : hidden} · W2    ${stream} ← ${sum}`,
    about: "Each token, on its own, is widened, passed through a nonlinearity and narrowed again.",
    scope: "layer",
    sites: Object.fromEntries(
      Object.entries(points).map(([name, point]) => [name, inLayer(context, point)]),
    ),
    parameters: ["W1", "W2", "W3"]
      .slice(0, mechanisms.gated ? 3 : 2)
      .map((name) => [name, name === "W2" ? up.toReversed() : up]),
    panels: (tensors) => [
      panel(tensors, "pre", mechanisms.gated ? `Gate, before ${mechanisms.activation}` : "Widened"),
      panel(
        tensors,
        "post",
        mechanisms.gated
          ? `${mechanisms.activation}(gate) ⊙ widened`
          : `After ${mechanisms.activation}`,
      ),
      panel(tensors, "out", "Narrowed F"),
      panel(tensors, "result", "The layer's output"),
    ],
  };
}

/** @type {(context: Context) => Step} */
function predictions({ model }) {
  const subject =
    model.head !== "vocabulary"
      ? "each class"
      : model.architecture === "encoder"
        ? "each token that might stand at this position"
        : "each token that might come next";
  return {
    formula: "probabilities = softmax(head(X))",
    about: `After the last layer, the model's head gives a score to ${subject}.`,
    parameters: model.head ? [["Head", [model.sizes.d_output, model.sizes.outputs]]] : [],
  };
}

export const STEPS = [
  { id: "embedding", title: "Embedding", describe: embedding },
  { id: "positions", title: "Positional encoding", describe: positionalEncoding },
  { id: "qkv", title: "Q, K and V", describe: projections },
  { id: "scores", title: "Scores", describe: scaledScores },
  { id: "mask", title: "Mask", describe: mask },
  { id: "softmax", title: "Softmax", describe: softmax },
  { id: "sum", title: "Weighted sum", describe: weightedSum },
  { id: "merge", title: "Merge the heads", describe: merge },
  { id: "residual", title: "Residual and norm", describe: residual },
  { id: "ffn", title: "Feed-forward", describe: feedForward },
  { id: "predictions", title: "Probabilities", describe: predictions },
];
