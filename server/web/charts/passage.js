/** The user's own text, with each token shaded by its weight or its share. */
import { html } from "../ui/dom.js";
import { colourOf, css, inkOn } from "./scales.js";

/** @import { Group } from "../model/groups.js" */
/** @import { Follower } from "./follower.js" */
/** @import { Scale } from "./scales.js" */

/**
 * Shades an element as a heat map would, or clears it.
 * @param {HTMLElement} element
 * @param {Scale} scale
 * @param {number} weight
 */
export function shade(element, scale, weight) {
  const colour = Number.isFinite(weight) && weight !== 0 && colourOf(scale, weight);
  element.style.backgroundColor = colour ? css(colour) : "";
  element.style.color = colour ? inkOn(colour) : "";
}

/**
 * Cuts the text at its tokens. Those that share a character, as the bytes of an emoji do, share
 * a span.
 * @param {string} text
 * @param {Group[]} groups
 */
function cut(text, groups) {
  /** @type {{start: number, end: number, members: number[]}[]} */
  const spans = [];
  const inTextOrder = [...groups.entries()].sort(([, a], [, b]) => a.place - b.place);
  inTextOrder.forEach(([index, { start, end }]) => {
    const last = spans.at(-1);
    if (end <= start) return;
    if (last && start < last.end) {
      last.members.push(index);
      last.end = Math.max(last.end, end);
    } else {
      const indent = Math.max(text.slice(start, end).search(/\S/), 0);
      spans.push({ start: start + indent, end, members: [index] });
    }
  });
  return spans;
}

/**
 * @param {string} text
 * @param {Group[]} groups
 * @param {Follower} [follower]
 */
export function passage(text, groups, follower) {
  const onpointerleave = () => follower?.move(null);
  const element = html("p", { class: "passage", dir: "auto", onpointerleave });
  let done = 0;
  const marks = cut(text, groups).map(({ start, end, members }) => {
    const mark = html("span", follower?.listeners(members[0]), text.slice(start, end));
    element.append(text.slice(done, start), mark);
    done = end;
    return { mark, members };
  });
  element.append(text.slice(done));

  /**
   * @param {Scale} scale
   * @param {Float32Array | null} weights  One for each group.
   * @param {number | null} query  The group to outline.
   */
  function highlight(scale, weights, query) {
    for (const { mark, members } of marks) {
      const known = members.map((i) => weights?.[i] ?? 0).filter(Number.isFinite);
      const weight = known.reduce((a, b) => a + b, 0);
      shade(mark, scale, weight);
      mark.classList.toggle("query", query !== null && members.includes(query));
    }
  }
  /** @param {number} index  The group to bring into view, in a text long enough to scroll. */
  function reveal(index) {
    const mark = marks.find(({ members }) => members.includes(index))?.mark;
    if (!mark || element.matches(":hover")) return;
    element.scrollTop = mark.offsetTop - (element.clientHeight - mark.offsetHeight) / 2;
  }
  return { element, highlight, reveal };
}
