/**
 * The one token that several pictures follow together. They follow the pointer at once, but a token
 * is kept only if the pointer rests on it: the way to a button leads across other tokens.
 */

const REST_MS = 200;

export class Follower {
  /** @type {((index: number) => void)[]} */
  #watchers = [];
  /** @type {{index: number, since: number} | null} */
  #pointed = null;
  #kept;
  #onChange;

  /**
   * @param {number} index
   * @param {(index: number | null) => void} onChange  Null: back to where it began, unchosen.
   */
  constructor(index, onChange) {
    this.index = index;
    this.#kept = { index, isChosen: false };
    this.#onChange = onChange;
  }

  /** @param {(index: number) => void} watcher  Called now, and at each change. */
  watch(watcher) {
    this.#watchers.push(watcher);
    watcher(this.index);
  }

  /** @param {number} index  Of the token that an element shows. */
  listeners(index) {
    // Not "pointerenter", which also fires when a redrawn token lands under a still pointer.
    return { onpointermove: () => this.move(index), onclick: () => this.move(index, true) };
  }

  /**
   * @param {number | null} index  Null when the pointer or the focus leaves.
   * @param {boolean} [isChosen]  By a click or a key, which need no rest.
   */
  move(index, isChosen = false) {
    const last = this.#pointed;
    if (index === (last?.index ?? null) && !isChosen) return;
    const now = performance.now();
    if (last && now - last.since >= REST_MS) this.#kept = { index: last.index, isChosen: true };
    if (isChosen && index !== null) this.#kept = { index, isChosen };
    this.#pointed = index === null ? null : { index, since: now };
    this.index = index ?? this.#kept.index;
    for (const watcher of this.#watchers) watcher(this.index);
    this.#onChange(index !== null || this.#kept.isChosen ? this.index : null);
  }
}
