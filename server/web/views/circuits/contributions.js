/** What each part wrote towards the score (direct logit attribution). */
import { tensorMatrix, tensorValues } from "../../api/tensor.js";
import { forwardRequest } from "../../model/input.js";
import { Matrix } from "../../model/matrix.js";
import { card, note, statRow } from "../../ui/controls.js";
import { formatShort } from "../../ui/format.js";
import { actions, curlButton } from "../../ui/takeaway.js";
import { attempt, headMap } from "./maps.js";

/** @import { PackedTensor } from "../../api/types.js" */
/** @import { Question } from "../../model/score.js" */
/** @import { Context } from "../context.js" */

const HEADING = {
  id: "contributions",
  title: "Contributions",
  about:
    "What each head and feed-forward (FF) adds to the score directly, on the prompt. A head that works through later ones does not show here.",
};

const PARTS = [
  { name: "heads", title: "Heads", about: "All heads of self-attention" },
  { name: "cross_heads", title: "Cross", about: "All heads of cross-attention" },
  { name: "ffn", title: "FF", about: "All feed-forwards" },
  { name: "embed", title: "Embedding", about: "The token's and the position's vectors" },
  { name: "rest", title: "Biases", about: "Of attention's outputs, the final norm and the head" },
];

/** @param {Record<string, PackedTensor>} parts */
function totals(parts) {
  const sums = PARTS.filter(({ name }) => name in parts).map((part) => ({
    ...part,
    sum: tensorValues(parts[part.name]).reduce((a, b) => a + b),
  }));
  const sum = sums.reduce((total, part) => total + part.sum, 0);
  const all = [
    ...sums,
    { name: "sum", title: "Together", about: "The parts add up to the score", sum },
  ];
  return statRow(all.map((part) => ({ ...part, value: formatShort(part.sum) })));
}

/**
 * @param {Context} context
 * @param {Question} question
 */
export async function contributions(context, question) {
  const { model, kind } = context;
  if (!model.results.includes("contributions")) {
    const why =
      "In this model the parts do not reach the logits as a plain sum, as when a norm follows each sublayer, so none has a share of its own. Patching works all the same.";
    return card({ ...HEADING, about: why });
  }
  if (model.architecture === "encoder-decoder" && kind.id === "self") {
    return card(
      HEADING,
      note(
        "An encoder reaches the logits only through cross-attention. Choose Decoder or Cross above.",
      ),
    );
  }
  const { input, attribute } = question;
  const request = forwardRequest({
    ...input.fields,
    attribute,
    return: ["contributions", "score"],
  });
  const content = await attempt(context, request, ({ contributions: parts }) => {
    const heads = parts[kind.id === "cross" ? "cross_heads" : "heads"];
    const matrix = Matrix.from(kind.layers, kind.heads + 1, (layer, j) =>
      j < kind.heads ? tensorMatrix(heads, layer).at(0, j) : tensorValues(parts.ffn)[layer],
    );
    const effects = {
      id: "contribution-map",
      subject: "contributions",
      quantity: "Added to the score",
      matrix,
    };
    return [...headMap(context, { ...question, contrast: null }, effects), totals(parts)];
  });
  return card({ ...HEADING, actions: actions(curlButton(request)) }, content);
}
