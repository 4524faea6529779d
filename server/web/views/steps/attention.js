/** The steps of one head, from its queries, keys and values to its result. */
import { tensorMatrix } from "../../api/tensor.js";
import { BLOCKED, dot, markBlocked, Matrix, range } from "../../model/matrix.js";
import { attentionAt, hasMemory, isHashed } from "../../model/sparsity.js";
import { formatValue } from "../../ui/format.js";
import { isCausal } from "../context.js";
import { inAttention, normalized, sublayerInput } from "./names.js";
import { panel } from "./panels.js";

/** @import { Context } from "../context.js" */
/** @import { Step } from "./list.js" */
/** @import { Panel, Tensors } from "./panels.js" */

/**
 * LSH gives a token's own key a huge negative score, which must not set the colours.
 * @param {Context} context
 * @param {Tensors} tensors
 * @returns {Panel}
 */
function scoresPanel(context, tensors) {
  const shown = panel(tensors, "scores", "Masked scores S", { columns: "keys" });
  const usual = isHashed(context) && shown.matrix.map((score, i, j) => (i === j ? 0 : score));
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
export function projections(context) {
  const { sizes, mechanisms } = context.model;
  const x = normalized(context, "X₂");
  const sharesKeys = isHashed(context);
  const memory = context.kind.id === "cross" ? "encoder output" : x;
  const shape = [sizes.d_model, sizes.d_head];
  return {
    formulas: [
      `Q = ${x} · Wq`,
      `K = ${sharesKeys ? "RMSNorm(Q)" : `${memory} · Wk`}`,
      `V = ${memory} · Wv`,
    ],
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
      panel(tensors, "x", mechanisms.reversible ? "Input X₂" : "Input X"),
      panel(tensors, "q", "Queries Q"),
      panel(tensors, "k", "Keys K", { rows: "keys" }),
      panel(tensors, "v", "Values V", { rows: "keys" }),
    ],
  };
}

/** @type {(context: Context) => Step} */
export function scaledScores(context) {
  const { sizes, mechanisms } = context.model;
  const divisor = mechanisms.scale_scores ? Math.sqrt(sizes.d_head) : 1;
  const division = mechanisms.scale_scores ? ` / √${sizes.d_head}` : "";
  const hasBias = mechanisms.relative_bias && context.kind.id !== "cross";
  const isRelative = hasMemory(context.model);
  return {
    formulas: [
      isRelative
        ? `S = ((Q + u) · Kᵀ + (Q + v) · R[query − key]ᵀ)${division}`
        : `S = Q · Kᵀ${division}${hasBias ? " + bias[key − query]" : ""}`,
    ],
    about:
      (isRelative || attentionAt(context) !== "full"
        ? "A query meets a key in a dot product. All are shown, though the model skips those out of reach. "
        : "Every query meets every key in a dot product. ") +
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
    "The text is cut into chunks, and a query sees only its own and the nearest: as a rule, the one before.",
  ],
  lsh: [
    "is never in a nearby chunk",
    "Tokens are sorted by bucket and cut into chunks. A key met in several rounds gains the logarithm of their number, and a token's own key loses 100,000, so it is a last resort.",
  ],
  full: [],
};

/** @type {(context: Context) => Step} */
export function mask(context) {
  const [outside, why] = REACHES[hasMemory(context.model) ? "xl" : attentionAt(context)];
  const causal = isCausal(context);
  const cases = [causal && "key > query", outside && `the key ${outside}`].filter(Boolean);
  const reasons = [
    causal && "A token must not read the ones that it is to predict, so their scores become −∞.",
    why,
  ];
  return {
    formulas: [
      cases.length > 0 ? `S[query, key] = −∞ where ${cases.join(", or ")}` : "S is unchanged",
    ],
    about:
      reasons.filter(Boolean).join(" ") ||
      "With no causal mask, every query may see every key. Experiment has more masks to try.",
    sites: inAttention(context, "scores"),
    panels: (tensors) => [scoresPanel(context, tensors)],
  };
}

/** @type {(context: Context) => Step} */
export function softmax(context) {
  return {
    formulas: ["A[query, key] = exp(S[query, key]) / Σ exp(S[query, ·])"],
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
export function weightedSum(context) {
  return {
    formulas: ["Z = A · V"],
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
