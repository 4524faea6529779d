/** The steps of one head, from its queries, keys and values to the merging of all heads. */
import { tensorMatrix } from "../../api/tensor.js";
import { attentionKinds, attentionSite, blockOf } from "../../model/kinds.js";
import { dot, markBlocked, Matrix, range, sideBySide } from "../../model/matrix.js";
import { attentionAt, hasMemory, isHashed, windowAt } from "../../model/sparsity.js";
import { formatValue } from "../../ui/format.js";
import { isCausal } from "../context.js";
import { normName, stackOutput } from "./block.js";
import { panel } from "./panels.js";
import { dotTerms, largestAt, operand, softmaxShare } from "./worked.js";

/** @import { Context } from "../context.js" */
/** @import { Sublayer } from "./block.js" */
/** @import { Step } from "./list.js" */
/** @import { Panel, Tensors } from "./panels.js" */

/** What LSH takes from a token's score for itself. */
const SELF_PENALTY = 100_000;

/** @type {(context: Context, ...points: string[]) => Record<string, string>} */
const sitesOf = ({ kind, layer }, ...points) =>
  Object.fromEntries(points.map((point) => [point, attentionSite(kind, layer, point)]));

/** @type {(tensors: Tensors) => Panel} */
const queriesPanel = (tensors) => panel(tensors, "q", "Q", "Queries");
/** @type {(tensors: Tensors) => Panel} */
const keysPanel = (tensors) => panel(tensors, "k", "K", "Keys", { rows: "keys" });
/** @type {(tensors: Tensors) => Panel} */
const valuesPanel = (tensors) => panel(tensors, "v", "V", "Values", { rows: "keys" });

/**
 * LSH gives a token's own key a huge negative score, which must not set the colours.
 * @type {(context: Context, tensors: Tensors) => Panel}
 */
function maskedPanel(context, tensors) {
  const shown = panel(tensors, "scores", "M", "Masked scores", { columns: "keys" });
  const usual = isHashed(context) && shown.matrix.map((score, i, j) => (i === j ? 0 : score));
  return { ...shown, ...(usual && { usual }) };
}

/** @type {(tensors: Tensors) => Panel} */
const weightsPanel = (tensors) => ({
  ...panel(tensors, "pattern", "A", "Weights", { quantity: "weight", columns: "keys" }),
  matrix: markBlocked(tensorMatrix(tensors.pattern), tensorMatrix(tensors.scores)),
});

/**
 * The key that every step works with: of the text's own, the one that the query weighs most.
 * @param {Tensors} tensors
 * @param {number} query
 * @param {string[]} keys  Their labels.
 */
function strongestKey(tensors, query, keys) {
  const scores = tensorMatrix(tensors.scores).row(query);
  const key = largestAt(scores.subarray(-keys.length));
  const column = key + scores.length - keys.length;
  return { key, column, score: scores[column], name: `key ${key}, “${keys[key]}”` };
}

/** @type {(context: Context, sublayer: Sublayer) => Step} */
export function projections(context, { input }) {
  const { model, kind } = context;
  const block = blockOf(context);
  const isCross = kind.id === "cross";
  const [encoder] = attentionKinds(model);
  const source = isCross && stackOutput({ ...context, kind: encoder, layer: -1 })[0];
  const sharesKeys = isHashed(context);
  const [isNormed, isRotated] = [block.qk_norm, block.rotary_base].map((has) => has && !isCross);
  /** @param {string} product */
  function finished(product) {
    const normed = isNormed ? `${normName(context)}(${product})` : product;
    return isRotated ? `rotate(${normed})` : normed;
  }
  const keysFrom = source ? "C" : input.symbol;
  const turned = block.rotary_width === block.d_head ? "" : `first ${block.rotary_width} `;
  const about = [
    "Each head makes three short vectors of a token: what it looks for, what it can be found by, and what it passes on.",
    source &&
      "The queries are the target's; the keys and values come from C, the encoder's output.",
    isNormed &&
      `Q and K are normalised ${block.qk_norm === "head" ? "in each head" : "across all heads"}.`,
    isRotated &&
      `To mark the position, the ${turned}dimensions of Q and K are turned in pairs, by angles that grow with it.`,
    sharesKeys && "Here a key is its own query at a standard size, so that both hash alike.",
    hasMemory(model) && "The memory's keys and values are not shown.",
    block.key_heads < block.heads && `Each K and V serves ${block.heads / block.key_heads} heads.`,
  ];
  const shape = [model.sizes.d_model, block.d_head];
  return {
    formulas: [
      `Q = ${finished(`${input.symbol} · Wq`)}`,
      `K = ${sharesKeys ? "RMSNorm(Q)" : finished(`${keysFrom} · Wk`)}`,
      `V = ${keysFrom} · Wv`,
    ],
    about: about.filter(Boolean).join(" "),
    sites: {
      x: input.site,
      ...(source && { source: source.site }),
      ...sitesOf(context, "q", "k", "v"),
    },
    parameters: (sharesKeys ? ["Wq", "Wv"] : ["Wq", "Wk", "Wv"]).map((name) => [name, shape]),
    panels: (tensors) => [
      panel(tensors, "x", input.symbol, input.title),
      source && panel(tensors, "source", "C", "The encoder's output", { rows: "keys" }),
      queriesPanel(tensors),
      keysPanel(tensors),
      valuesPanel(tensors),
    ],
  };
}

/**
 * What a layer does to a dot product before any bias: as a formula, as a number, and in words.
 * @param {Context} context
 */
function scaling(context) {
  const { scale, d_head: width, soft_cap: cap } = blockOf(context);
  const isRoot = Math.abs(scale * Math.sqrt(width) - 1) < 1e-6;
  const factor = scale === 1 ? "" : isRoot ? ` / √${width}` : ` × ${Number(scale.toPrecision(6))}`;
  const why = isRoot
    ? "Dividing by the root of their width keeps the softmax from saturating."
    : "This model has a factor of its own, in place of dividing by the root of their width.";
  return {
    spell: (/** @type {string} */ x) =>
      cap ? `${cap} × tanh(${x}${factor} / ${cap})` : x + factor,
    apply: (/** @type {number} */ x) => (cap ? cap * Math.tanh((x * scale) / cap) : x * scale),
    about:
      (scale === 1 ? "This model does not scale them." : why) +
      (cap ? ` A soft cap then keeps every score between −${cap} and ${cap}.` : ""),
  };
}

/**
 * The server's scores are already masked, so those before the mask are worked out here.
 * @param {Context} context
 * @param {Tensors} tensors
 */
function scoreParts(context, tensors) {
  const [q, k, masked] = [tensors.q, tensors.k, tensors.scores].map((each) => tensorMatrix(each));
  const { apply } = scaling(context);
  const products = Matrix.from(q.rows, k.rows, (i, j) => apply(dot(q.row(i), k.row(j))));
  const rest = hasMemory(context.model)
    ? products.map((product, i, j) => masked.at(i, j + masked.columns - k.rows) - product)
    : tensors.probed_scores && tensorMatrix(tensors.probed_scores);
  const whole = rest ? products.map((product, i, j) => product + rest.at(i, j)) : products;
  return { q, k, products, rest, whole };
}

/** @param {Context} context */
const hasBias = ({ model, kind }) => model.mechanisms.relative_bias && kind.id !== "cross";

/**
 * With queries of zero and no mask, a score is its bias alone.
 * @param {Context} context
 */
const biasProbe = (context) =>
  hasBias(context) && {
    probe: {
      edits: [{ at: sitesOf(context, "q").q, op: "zero" }],
      [context.kind.masks]: { causal: false },
    },
  };

/** @type {(matrix: Matrix) => Panel} */
const scoresPanel = (matrix) => ({
  name: "unmasked",
  symbol: "S",
  title: "Scores",
  matrix,
  columns: "tokens",
});

/** @type {(context: Context) => Step} */
export function scaledScores(context) {
  const { spell, about } = scaling(context);
  const isRelative = hasMemory(context.model);
  const isChunked = attentionAt(context) !== "full";
  const product = spell("Q · Kᵀ");
  return {
    formulas: [
      isRelative
        ? `S = ${spell("((Q + u) · Kᵀ + (Q + v) · R[query − key]ᵀ)")}`
        : `S = ${product}${hasBias(context) ? " + B" : ""}`,
    ],
    about:
      "A query meets a key in a dot product. " +
      about +
      (hasBias(context)
        ? " B is learned, and depends only on how far the key is from the query."
        : "") +
      (isRelative
        ? " u and v are learned, and R is a projection of the distance's waves. The terms with them are known only for keys within reach."
        : "") +
      (isChunked ? " All are shown, though the model skips those out of reach." : ""),
    sites: sitesOf(context, "q", "k", "scores"),
    ...biasProbe(context),
    panels(tensors) {
      const { products, rest, whole } = scoreParts(context, tensors);
      const square = /** @type {const} */ ({ columns: "tokens" });
      return [
        queriesPanel(tensors),
        keysPanel(tensors),
        Boolean(rest) && { name: "products", title: product, matrix: products, ...square },
        hasBias(context) && {
          name: "bias",
          symbol: "B",
          title: "Bias",
          matrix: rest,
          quantity: "parameter",
          ...square,
        },
        isRelative && { name: "relative", title: "The other terms", matrix: rest, ...square },
        scoresPanel(whole),
      ];
    },
    worked(tensors, query, keys) {
      const { q, k, rest, whole } = scoreParts(context, tensors);
      const { key, score, name } = strongestKey(tensors, query, keys);
      const sum = dot(q.row(query), k.row(key));
      return [
        { label: `With ${name}`, ...dotTerms(q.row(query), k.row(key)), result: sum },
        Boolean(rest || product !== "Q · Kᵀ") && {
          label: "Its score",
          left: spell(operand(sum)) + (rest ? ` + ${operand(rest.at(query, key))}` : ""),
          result: isChunked ? whole.at(query, key) : score,
        },
      ];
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
    "The text is cut into chunks, and a query sees only its own and the nearest: as a rule, the one before. A key met several times gains the logarithm of their number.",
  ],
  lsh: [
    "is never in a nearby chunk",
    "Tokens are sorted by bucket and cut into chunks. A key met several times gains the logarithm of their number, and a token's own key loses 100,000, so it is a last resort.",
  ],
  full: [],
};

/** @type {(context: Context) => Step} */
export function mask(context) {
  const [outside, why] = REACHES[hasMemory(context.model) ? "xl" : attentionAt(context)];
  const [causal, window] = [isCausal(context), windowAt(context)];
  const isChunked = attentionAt(context) !== "full";
  const cases = [
    causal && "key > query",
    window && `|query − key| ≥ ${window}`,
    outside && `the key ${outside}`,
  ].filter(Boolean);
  const reasons = [
    causal && "A token must not read the ones that it is to predict, so their scores become −∞.",
    window &&
      `This layer has a sliding window: a query sees keys less than ${window} positions away.`,
    why,
  ];
  const kept = `M = S${isChunked ? " + ln(times met)" : ""}`;
  return {
    formulas: [
      [
        kept,
        isHashed(context) && `less ${SELF_PENALTY} where key = query`,
        cases.length > 0 && `but −∞ where ${cases.join(", or ")}`,
      ]
        .filter(Boolean)
        .join(", "),
    ],
    about:
      reasons.filter(Boolean).join(" ") ||
      "With no causal mask, every query may see every key. Experiment has more masks to try.",
    sites: sitesOf(context, "q", "k", "scores"),
    ...biasProbe(context),
    panels: (tensors) => [
      scoresPanel(scoreParts(context, tensors).whole),
      maskedPanel(context, tensors),
    ],
    worked(tensors, query, keys) {
      if (!isChunked) return [];
      const { key, score, name } = strongestKey(tensors, query, keys);
      const before = scoreParts(context, tensors).whole.at(query, key);
      const penalty = isHashed(context) && key === query ? SELF_PENALTY : 0;
      const times = Math.round(Math.exp(score + penalty - before));
      const left = `${formatValue(before)} + ln(${times})${penalty ? ` − ${penalty}` : ""}`;
      return [{ label: `With ${name}`, left, result: score }];
    },
  };
}

/** @type {(context: Context) => Step} */
export function softmax(context) {
  return {
    formulas: ["A[query, key] = exp(M[query, key]) / Σ exp(M[query, ·])"],
    about: "Each row of scores becomes weights that sum to 1. A blocked key gets exactly 0.",
    sites: sitesOf(context, "scores", "pattern"),
    panels: (tensors) => [maskedPanel(context, tensors), weightsPanel(tensors)],
    worked(tensors, query, keys) {
      const { column, name } = strongestKey(tensors, query, keys);
      const share = softmaxShare(tensorMatrix(tensors.scores).row(query), column);
      return [
        { label: `On ${name}`, ...share, result: tensorMatrix(tensors.pattern).at(query, column) },
      ];
    },
  };
}

/** @type {(context: Context) => Step} */
export function weightedSum(context) {
  return {
    formulas: ["Z = A · V"],
    about: "Each query takes a mixture of the values, in the proportions of its weights.",
    sites: sitesOf(context, "scores", "pattern", "v", "z"),
    panels: (tensors) => [
      weightsPanel(tensors),
      valuesPanel(tensors),
      panel(tensors, "z", "Z", "This head's result"),
    ],
    worked(tensors, query) {
      const values = tensorMatrix(tensors.v);
      const all = tensorMatrix(tensors.pattern).row(query);
      const own = all.subarray(-values.rows);
      const order = range(own.length).sort((a, b) => own[b] - own[a]);
      const weights = Float32Array.from(order, (key) => own[key]);
      const column = Float32Array.from(order, (key) => values.at(key, 0));
      const [result, sum] = [tensorMatrix(tensors.z).at(query, 0), dot(weights, column)];
      const line = {
        label: "In dimension 0, largest weights first",
        ...dotTerms(weights, column),
        result,
      };
      if (all.length > own.length) {
        const remark = `${line.remark ?? ""} The last is the memory's part.`;
        return [{ ...line, left: `${line.left} + ${operand(result - sum)}`, remark }];
      }
      if (isHashed(context) && own[query] === 1 && Math.abs(result / sum - 1) > 1e-5) {
        const remark = `The factor is rounding near −${SELF_PENALTY}, kept as in transformers.`;
        return [{ ...line, left: `(${line.left}) × ${formatValue(result / sum)}`, remark }];
      }
      return [line];
    },
  };
}

/** @type {(context: Context, sublayer: Sublayer) => Step} */
export function merge(context, { projected }) {
  const { heads, d_head: width } = blockOf(context);
  const { head, model } = context;
  const columns = /** @type {[number, number]} */ ([head * width, (head + 1) * width]);
  return {
    formulas: [`${projected.symbol} = [Z of each of the ${heads} heads] · Wo`],
    about: `The heads' results are laid side by side, and one more matrix mixes them. Head ${head}'s are dimensions ${columns[0]} to ${columns[1] - 1}.`,
    sites: { ...sitesOf(context, "z"), out: projected.site },
    scope: "layer",
    parameters: [["Wo", [heads * width, model.sizes.d_model]]],
    panels(tensors) {
      const parts = range(heads).map((each) => tensorMatrix(tensors.z, each));
      return [
        { name: "z", symbol: "Z", title: `Head ${head}'s result`, matrix: parts[head] },
        { name: "merged", title: "Heads side by side", matrix: sideBySide(parts), span: columns },
        panel(tensors, "out", projected.symbol, projected.title),
      ];
    },
  };
}
