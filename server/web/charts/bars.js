/** A list of labelled bars with their values. */
import { rivalLabels } from "../model/input.js";
import { html } from "../ui/dom.js";
import { formatPercent } from "../ui/format.js";

/** @import { Prediction } from "../api/types.js" */

/**
 * @param {string} id
 * @param {{label: string, value: number}[]} items
 * @param {number} limit  The value of a full bar.
 * @param {(value: number) => string} format
 */
export function bars(id, items, limit, format) {
  const rows = items.map(({ label, value }) => {
    const bar = html("span", { class: value > 0 ? "bar" : "bar empty" });
    bar.style.width = `${limit > 0 ? (100 * value) / limit : 0}%`;
    return html(
      "li",
      {},
      html("span", { class: "bar-label", title: label }, label),
      html("span", { class: "bar-track" }, bar),
      html("data", { value }, format(value)),
    );
  });
  return html("ol", { id, class: "bars" }, rows);
}

/**
 * @param {string} id
 * @param {Prediction[]} predictions
 */
export function predictionBars(id, predictions) {
  const items = rivalLabels(predictions).map((label, i) => ({ label, value: predictions[i].prob }));
  return bars(id, items, 1, formatPercent);
}

/**
 * @param {Prediction[]} before
 * @param {Prediction[]} after
 */
export function beforeAndAfter(before, after) {
  const columns = Object.entries({ Before: before, After: after }).map(([title, predictions]) =>
    html(
      "div",
      { class: "stack" },
      html("h3", {}, title),
      predictionBars(title.toLowerCase(), predictions),
    ),
  );
  return html("div", { class: "pair" }, columns);
}
