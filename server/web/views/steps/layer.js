/** The steps that follow the heads: their merging, the residual and the feed-forward. */
import { tensorMatrix } from "../../api/tensor.js";
import { Matrix, range } from "../../model/matrix.js";
import { inAttention, inLayer, normalized, normName, sublayerInput } from "./names.js";
import { panel } from "./panels.js";

/** @import { Context } from "../context.js" */
/** @import { Step } from "./list.js" */

/** @type {(context: Context) => Step} */
export function merge(context) {
  const { heads, d_head: width, d_model: modelWidth } = context.model.sizes;
  return {
    formulas: [`O = [Z of each of the ${heads} heads] · Wo`],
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
    formulas: ["X₁ ← X₁ + O"],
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
export function residual(context) {
  if (context.model.mechanisms.reversible) return reversibleResidual(context);
  const isPostNorm = context.model.mechanisms.norm === "post";
  // The API names no point between cross-attention and the feed-forward.
  const showsNorm = isPostNorm && context.kind.id !== "cross";
  return {
    formulas: [isPostNorm ? `X ← ${normName(context)}(X + O)` : "X ← X + O"],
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
export function feedForward(context) {
  const { sizes, mechanisms } = context.model;
  const x = normalized(context, "X₁");
  const hidden = `${mechanisms.activation}(${x} · W1)${mechanisms.gated ? ` ⊙ (${x} · W3)` : ""}`;
  const stream = mechanisms.reversible ? "X₂" : "X";
  const sum = mechanisms.norm === "post" ? `${normName(context)}(X + F)` : `${stream} + F`;
  const points = { pre: "ffn.pre", post: "ffn.post", out: "ffn.out", result: "resid_post" };
  const up = [sizes.d_model, sizes.d_ff];
  return {
    formulas: [`F = ${mechanisms.gated ? `(${hidden})` : hidden} · W2`, `${stream} ← ${sum}`],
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
      panel(tensors, "result", mechanisms.reversible ? "X₂ + F" : "The layer's output"),
    ],
  };
}
