/** Gathers the events of /v1/generate into tokens and attention matrices. */
import { MEMORY, tokenLabel } from "./input.js";
import { BLOCKED, Matrix } from "./matrix.js";

/** @import { GenerateEvent } from "../api/types.js" */

/** @typedef {"attention" | "cross_attention"} Result */

/**
 * @param {(number | null)[]} [ids]
 * @param {(string | null)[]} [pieces]
 */
const labelAll = (ids = [], pieces) =>
  ids.map((id, i) => (id === null ? MEMORY.label : tokenLabel(pieces?.[i], id)));

export class Generation {
  /** @type {GenerateEvent[]} */
  events = [];
  /** @type {string | null} Null while tokens are still coming. */
  ending = null;

  /** @param {GenerateEvent} event */
  add(event) {
    this.events.push(event);
    this.ending = event.finish_reason;
  }

  get text() {
    return this.events.map(({ text }) => text ?? "").join("");
  }

  get labels() {
    return this.events.map(({ piece, token }) => tokenLabel(piece, token));
  }

  /** What the decoder had read before its first new token. */
  get promptLabels() {
    return labelAll(this.events[0]?.key_tokens, this.events[0]?.key_pieces);
  }

  /** The position of each of those, and then of each new token. */
  get places() {
    const remembered = this.events[0]?.key_tokens?.filter((id) => id === null).length ?? 0;
    return [...this.promptLabels, ...this.events].map((_, i) => i - remembered);
  }

  get sourceLabels() {
    return labelAll(this.events[0]?.source_tokens, this.events[0]?.source_pieces);
  }

  /**
   * A row for each new token. Keys that did not exist yet are blocked.
   * @param {Result} result
   * @param {number} layer  Negative for the mean over layers.
   */
  weights(result, layer) {
    const rows = this.events.map((event) => {
      const layers = event[result] ?? [];
      return (layers[layer] ? [layers[layer]] : layers).map(([onlyHead]) => onlyHead);
    });
    return Matrix.from(rows.length, rows.at(-1)?.[0].length ?? 0, (i, key) =>
      key < rows[i][0].length
        ? rows[i].reduce((sum, weights) => sum + weights[key], 0) / rows[i].length
        : BLOCKED,
    );
  }
}
