/** A thumbnail of every head, in the model's order or ranked by a statistic. */
import { saveChart } from "../charts/export.js";
import { chart } from "../charts/frame.js";
import { headGrid } from "../charts/headgrid.js";
import { hatching, keyChart, LEGEND, legend } from "../charts/legend.js";
import { rasterize } from "../charts/raster.js";
import { weightScale } from "../charts/scales.js";
import { BLOCKED, pool } from "../model/matrix.js";
import { SKETCH } from "../model/summary.js";
import { card, menu, note, roving, statRow } from "../ui/controls.js";
import { byId, html, svg } from "../ui/dom.js";
import { reveal } from "../ui/feedback.js";
import { captionOf, formatShort } from "../ui/format.js";
import { actions, saveButtons } from "../ui/takeaway.js";
import { describePlace } from "./context.js";

/** @import { Scale } from "../charts/scales.js" */
/** @import { Head, Summary } from "../model/summary.js" */
/** @import { Context } from "./context.js" */

/** `sign` is 1 where the smallest value ranks first. */
const STATS = [
  { name: "entropy", title: "Entropy", order: "Most focused (entropy)", sign: 1 },
  { name: "distance", title: "Distance", order: "Farthest reach (distance)", sign: -1 },
  { name: "first_token", title: "First token", order: "Weight on the first token", sign: -1 },
  { name: "previous_token", title: "Previous", order: "Weight on the previous token", sign: -1 },
  { name: "duplicate_token", title: "Duplicate", order: "Weight on earlier copies", sign: -1 },
  { name: "induction", title: "Induction", order: "Induction: just after a copy", sign: -1 },
];
/** @type {Record<string, string>} Each is a mean over the queries. */
const MEANINGS = {
  entropy: "How widely a query spreads its weight, in nats: 0 is all on one key",
  distance: "How many positions away a query looks",
  first_token: "A query's weight on the first token",
  previous_token: "A query's weight on the token just before it",
  duplicate_token: "A query's weight on earlier copies of its own token",
  induction: "A query's weight on the tokens just after its earlier copies",
};
const RANKED_COLUMNS = 6;
/** About how wide a row of tiles is, in pixels. A browser would drop the cells that do not fit. */
const ROW_WIDTH = 320;

/** @param {Head[]} heads */
const hasBlocked = (heads) => heads.some(({ thumbnail }) => thumbnail.values.includes(BLOCKED));

/** @param {Head["stats"]} stats */
export function statList(stats) {
  const known = STATS.filter(({ name }) => name in stats);
  return statRow(
    known.map(({ name, title }) => ({
      name,
      title,
      about: MEANINGS[name],
      value: formatShort(stats[name]),
    })),
  );
}

/**
 * @param {Context} context
 * @param {Head} entry
 * @param {Scale} scale
 * @param {string} [stat]  Shown under the thumbnail.
 */
function tile(context, { layer, head, thumbnail, stats }, scale, stat) {
  const name = `Layer ${layer}, head ${head}`;
  const attributes = {
    id: `tile-${layer}-${head}`,
    class: "tile",
    title: name,
    "aria-label": stat ? `${name}: ${formatShort(stats[stat])}` : name,
    "aria-pressed": String(layer === context.layer && head === context.head),
    onclick: () => context.update({ layer, head }).then(() => reveal("head-card")),
  };
  const caption =
    stat && html("span", {}, `${layer}·${head}`, html("b", {}, formatShort(stats[stat])));
  const side = Math.min(ROW_WIDTH / (stat ? RANKED_COLUMNS : context.kind.heads), 160);
  return html("button", attributes, rasterize(pool(thumbnail, side, side), scale), caption);
}

/**
 * The tiles as one picture, drawn only to be saved.
 * @param {Context} context
 * @param {Head[]} heads
 * @param {number} columns
 * @param {string} description
 */
function poster({ state }, heads, columns, description) {
  const [side, pitchX, pitchY] = [72, 80, 96];
  const scale = weightScale(state.linear);
  const hatch = hatching();
  const tiles = heads.flatMap(({ layer, head, thumbnail }, i) => {
    const [x, y] = [(i % columns) * pitchX, Math.floor(i / columns) * pitchY];
    const box = { x, y, width: side, height: side };
    const href = rasterize(pool(thumbnail, side, side), scale).toDataURL();
    return [
      svg("rect", { ...box, class: "outline", fill: hatch.fill }),
      svg("image", { ...box, class: "sharp", href, preserveAspectRatio: "none" }),
      svg("text", { class: "tick", x, y: y + side + 9 }, `L${layer} H${head}`),
    ];
  });
  const bottom = Math.ceil(heads.length / columns) * pitchY;
  return chart(Math.max(columns * pitchX, LEGEND.width), bottom + LEGEND.height, description, [
    hatch.pattern,
    ...tiles,
    legend(scale, 0, bottom, hasBlocked(heads) && hatch.fill),
  ]);
}

/**
 * Heads that lack the statistic come last.
 * @param {Head[]} heads
 * @param {{name: string, sign: number}} stat
 */
function ranked(heads, { name, sign }) {
  /** @param {Head} head */
  const key = ({ stats }) => (Number.isFinite(stats[name]) ? sign * stats[name] : Number.MAX_VALUE);
  return heads.toSorted((a, b) => key(a) - key(b));
}

/**
 * @param {Context} context
 * @param {Summary} summary
 * @param {string} grouping  How the tokens are grouped, for the caption.
 * @param {HTMLElement} copyButton
 */
export function overview(context, { heads, isSketch, hasStats }, grouping, copyButton) {
  const { state, kind, update } = context;
  const offered = STATS.filter(({ name }) => name in heads[0].stats);
  const stat = offered.find(({ name }) => name === state.sort);
  const ordered = stat ? ranked(heads, stat) : heads;
  const columns = stat ? RANKED_COLUMNS : kind.heads;
  const scale = weightScale(state.linear);
  const tiles = ordered.map((head) => tile(context, head, scale, stat?.name));
  const grid = stat
    ? roving(html("div", { id: `ranked-${stat.name}`, class: "ranked" }, tiles), columns)
    : headGrid(kind.layers, columns, (layer, head) => tiles[layer * columns + head]);

  /** @param {"png" | "svg"} format */
  function save(format) {
    const description = captionOf(
      `${describePlace(context, "stack")}, every head`,
      grouping,
      stat && `sorted by: ${stat.order.toLowerCase()}`,
      isSketch && `sketched from the ${SKETCH.topK} largest weights of ${SKETCH.side} queries`,
    );
    const picture = byId("overview").appendChild(poster(context, ordered, columns, description));
    void saveChart(picture, format);
    picture.remove();
  }
  /** @type {[string, string][]} */
  const orders = offered.map(({ name, order }) => [name, order]);
  const sketchNote =
    `A long input is sketched, from the ${SKETCH.topK} largest weights of up to ${SKETCH.side} ` +
    "queries. " +
    (hasStats
      ? "The statistics and the open head use every weight."
      : "Only the open head uses every weight, so the heads cannot be sorted.");
  return card(
    {
      id: "overview",
      title: "Every head",
      about: stat ? "Each is marked layer·head." : "Layers run down, and heads across.",
      actions: actions(copyButton, saveButtons(save)),
    },
    offered.length > 0 &&
      menu("sort", "Sort by", [["", "Layer and head"], ...orders], stat?.name ?? "", (sort) =>
        update({ sort }),
      ),
    grid,
    keyChart(scale, hasBlocked(heads)),
    isSketch && note(sketchNote),
  );
}
