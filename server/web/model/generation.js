/**
 * Gathers the events of /v1/generate into tokens and attention matrices. A generation reads its
 * stream by itself, so it goes on while the page is drawn again or shows another view.
 */
import { stream } from "../api/client.js";
import { MOST_REMEMBERED } from "./groups.js";
import { MEMORY, tokenLabel } from "./input.js";
import { BLOCKED, Matrix } from "./matrix.js";

/** @import { ApiRequest, GenerateEvent } from "../api/types.js" */
/** @import { Group } from "./groups.js" */

/** @typedef {"attention" | "cross_attention"} Result */

const WORDS = new Intl.Segmenter(undefined, { granularity: "word" });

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
  /** @type {unknown} Why the stream failed, if it did. */
  error = null;
  #stopper = new AbortController();
  #wake = () => {};

  /** @param {ApiRequest} request */
  constructor(request) {
    this.#receive(request).catch((error) => {
      if (!this.ending) this.error = error;
      this.#wake();
    });
  }

  /** @param {ApiRequest} request */
  async #receive(request) {
    for await (const event of stream(request, this.#stopper.signal)) {
      this.events.push(event);
      this.ending = event.finish_reason;
      this.#wake();
    }
  }

  get isRunning() {
    return !this.ending && !this.error;
  }

  /** @returns {Promise<void>} Settles at the next token or failure, for the latest caller only. */
  progress() {
    return new Promise((resolve) => (this.#wake = resolve));
  }

  /** @param {number} count  How many tokens to keep. */
  stop(count = this.events.length) {
    if (this.ending && this.events.length <= count) return;
    this.#stopper.abort();
    this.events.splice(count);
    this.ending = "stopped";
  }

  get text() {
    return this.events.map(({ text }) => text ?? "").join("");
  }

  get labels() {
    return this.events.map(({ piece, token }) => tokenLabel(piece, token));
  }

  /**
   * The text's words and marks, with their tokens counted from the first new one. Half a character
   * has no text of its own, and joins the token that completes it. The end token joins none.
   */
  get words() {
    const { text } = this;
    const starts = new Set([...WORDS.segment(text)].map(({ index }) => index));
    /** @type {Group[]} */
    const words = [];
    let end = 0;
    this.events.forEach((event, place) => {
      const [start, last] = [end, words.at(-1)];
      end += event.text?.length ?? 0;
      if (start === text.length) return;
      if (last && (!starts.has(start) || last.start === start)) {
        last.positions.push(place);
        last.end = end;
      } else words.push({ label: "", start, end, positions: [place], place });
    });
    return words.map((word) => ({
      ...word,
      label: tokenLabel(text.slice(word.start, word.end), 0),
    }));
  }

  /** How many keys are in memory, and how many of them are summed into the first one. */
  get #memory() {
    const length = this.events[0]?.key_tokens?.filter((id) => id === null).length ?? 0;
    return { length, merged: length > MOST_REMEMBERED ? length - 1 : 0 };
  }

  /** What the decoder had read before its first new token. */
  get promptLabels() {
    const { length, merged } = this.#memory;
    const labels = labelAll(this.events[0]?.key_tokens, this.events[0]?.key_pieces);
    return merged ? labels.toSpliced(0, length, `${MEMORY.label} ×${length}`) : labels;
  }

  /** The position of each of those, and then of each new token. */
  get places() {
    const { length, merged } = this.#memory;
    return [...this.promptLabels, ...this.events].map((_, i) => (i && i + merged) - length);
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
    const { merged } = this.#memory;
    /** @param {number[]} weights */
    const gather = (weights) =>
      weights.toSpliced(
        0,
        merged + 1,
        weights.slice(0, merged + 1).reduce((a, b) => a + b),
      );
    const rows = this.events.map((event) => {
      const layers = event[result] ?? [];
      return (layers[layer] ? [layers[layer]] : layers).map(([onlyHead]) => gather(onlyHead));
    });
    return Matrix.from(rows.length, rows.at(-1)?.[0].length ?? 0, (i, key) =>
      key < rows[i][0].length
        ? rows[i].reduce((sum, weights) => sum + weights[key], 0) / rows[i].length
        : BLOCKED,
    );
  }
}
