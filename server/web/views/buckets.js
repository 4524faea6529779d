/** Reformer's buckets: which tokens a head hashed together, in one round. */
import { bucketMarks } from "../model/sparsity.js";
import { clampIndex } from "../state.js";
import { menu, note, toggle, toolbar } from "../ui/controls.js";
import { html } from "../ui/dom.js";
import { counted } from "../ui/format.js";
import { numbered } from "./context.js";

/** @import { Group } from "../model/groups.js" */
/** @import { Context } from "./context.js" */

/**
 * The list of buckets, and the axes and marks for a heat map in their order if that is wanted.
 * @param {Context} context
 * @param {Group[]} tokens  One for each token, since a word may span buckets.
 * @param {number[][]} ids  Each token's bucket in each round.
 */
export function buckets({ state, model, update }, tokens, ids) {
  const rounds = ids[0].length;
  const round = clampIndex(state.round, rounds);
  const bucketOf = (/** @type {Group} */ { positions }) => ids[positions[0]][round];
  const sorted = tokens.toSorted((a, b) => bucketOf(a) - bucketOf(b));
  const items = [...new Set(sorted.map(bucketOf))].map((bucket) =>
    html(
      "li",
      {},
      html("b", {}, String(bucket)),
      sorted
        .filter((token) => bucketOf(token) === bucket)
        .map(({ label, place }) =>
          html("span", { class: "chip" }, html("small", {}, String(place)), " ", label),
        ),
    ),
  );
  const length = model.sizes.lsh_chunk_length ?? 0;
  const about = [
    `Tokens with similar vectors tend to hash alike. They are sorted by bucket and cut into chunks of ${counted(length, "token")}.`,
    ids.length <= length
      ? "This input fits in one chunk, so its buckets hide nothing: try a longer one."
      : "A query sees only its own chunk and the nearest: as a rule, the one before.",
    rounds > 1 ? `The weights merge all ${rounds} rounds.` : "",
  ];
  const element = html(
    "div",
    { class: "stack" },
    html("h3", {}, "Buckets"),
    note(about.join(" ")),
    toolbar(
      rounds > 1 && menu("round", "Round", numbered(rounds), round, (i) => update({ round: i })),
      toggle("by-bucket", "Sort the pictures by bucket", state.byBucket, (byBucket) =>
        update({ byBucket }),
      ),
    ),
    html("ol", { id: "buckets", class: "buckets", tabindex: 0, "aria-label": "Buckets" }, items),
  );
  const order = state.byBucket && {
    axes: { queries: sorted, keys: sorted },
    marks: bucketMarks(sorted, bucketOf),
    caption: `sorted by the buckets of round ${round}`,
  };
  return { element, order };
}
