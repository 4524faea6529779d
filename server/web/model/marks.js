/**
 * Keeps what the user marked on its tokens while the text is edited. The state counts tokens by
 * position, as the API does, so an edit is followed by matching the old tokens with the new.
 */
import { readChanges, sequencesOf, spell } from "./changes.js";
import { labelsOf } from "./input.js";

/** @import { Model } from "../api/types.js" */
/** @import { State } from "../state.js" */
/** @import { Input } from "./input.js" */

/** @typedef {Record<"source" | "target" | "context", string[]>} Labels */

/** Past this many pairs of tokens between the first difference and the last, it is another text. */
const MOST_PAIRS = 4e6;

/**
 * A longest common subsequence: for each old token, its new position or -1.
 * @param {string[]} old
 * @param {string[]} fresh
 */
function matchAll(old, fresh) {
  const moved = old.map(() => -1);
  if (old.length * fresh.length > MOST_PAIRS) return moved;
  // common[i][j] is how many tokens match from old[i] and fresh[j] on.
  const common = [...old, ""].map(() => new Uint16Array(fresh.length + 1));
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = fresh.length - 1; j >= 0; j--) {
      const skipping = Math.max(common[i + 1][j], common[i][j + 1]);
      common[i][j] = old[i] === fresh[j] ? common[i + 1][j + 1] + 1 : skipping;
    }
  }
  for (let i = 0, j = 0; i < old.length && j < fresh.length;) {
    if (old[i] === fresh[j]) moved[i++] = j++;
    else if (common[i + 1][j] >= common[i][j + 1]) i++;
    else j++;
  }
  return moved;
}

/**
 * The same, with the unchanged end and then the unchanged start matched first. So the "the" of
 * "the cat" stays before "cat" when "the dog and" is typed in front.
 * @param {string[]} old
 * @param {string[]} fresh
 */
function match(old, fresh) {
  const most = Math.min(old.length, fresh.length);
  let [start, end] = [0, 0];
  while (end < most && old.at(-1 - end) === fresh.at(-1 - end)) end++;
  while (start < most - end && old[start] === fresh[start]) start++;
  const middle = matchAll(
    old.slice(start, old.length - end),
    fresh.slice(start, fresh.length - end),
  );
  return old.map((_, i) => {
    if (i < start) return i;
    if (i >= old.length - end) return i + fresh.length - old.length;
    return middle[i - start] < 0 ? -1 : start + middle[i - start];
  });
}

/**
 * @param {Input} input
 * @returns {Labels}
 */
export const allLabels = ({ source, target, context }) => ({
  source: labelsOf(source),
  target: labelsOf(target),
  context: labelsOf(context),
});

/**
 * The state's marks at their tokens' new positions, less those whose tokens are gone.
 * @param {State} state
 * @param {Model} model
 * @param {Labels} old
 * @param {Labels} fresh
 */
export function carryMarks(state, model, old, fresh) {
  const moved = {
    source: match(old.source, fresh.source),
    target: match(old.target, fresh.target),
    context: match(old.context, fresh.context),
  };
  const changes = readChanges(state, model).map((change) => {
    const names = sequencesOf(change);
    return { ...change, at: change.at.map((n, i) => (names[i] ? (moved[names[i]][n] ?? -1) : n)) };
  });
  return {
    follow: moved.source[state.follow] ?? -1,
    followTarget: moved.target[state.followTarget] ?? -1,
    changes: changes.filter(({ at }) => !at.includes(-1)).map(spell),
  };
}
