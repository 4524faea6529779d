/** Form controls and containers. Each control has an id, so that it keeps the focus when redrawn. */
import { html, isShortcut } from "./dom.js";

/** @import { Child } from "./dom.js" */

/**
 * @param {string} id
 * @param {string} label
 * @param {HTMLElement} control
 */
const field = (id, label, control) =>
  html("div", { class: "field", "data-params": id }, html("label", { for: id }, label), control);

/**
 * @template {string | number} T
 * @param {string} id
 * @param {string} label
 * @param {[T, string][]} options  Each value, and how it reads.
 * @param {T} chosen
 * @param {(value: T) => void} onChange
 */
export function menu(id, label, options, chosen, onChange) {
  const items = options.map(([value, text]) =>
    html("option", { value, selected: value === chosen }, text),
  );
  const select = html("select", { id }, items);
  select.addEventListener("change", () => onChange(options[select.selectedIndex][0]));
  return field(id, label, select);
}

/**
 * A row of radio buttons.
 * @param {string} name
 * @param {string} label
 * @param {[string, string][]} options
 * @param {string} chosen
 * @param {(value: string) => void} onChange
 */
export function segmented(name, label, options, chosen, onChange) {
  const buttons = options.map(([value, text]) => {
    const radio = { type: "radio", id: `${name}-${value}`, name, checked: value === chosen };
    return html("label", {}, html("input", { ...radio, onchange: () => onChange(value) }), text);
  });
  return html(
    "div",
    { class: "field", role: "radiogroup", "aria-label": label },
    html("span", { class: "label" }, label),
    html("div", { class: "segmented" }, buttons),
  );
}

/**
 * @param {string} id
 * @param {string} label
 * @param {boolean} checked
 * @param {(checked: boolean) => void} onChange
 */
export function toggle(id, label, checked, onChange) {
  const input = html("input", { id, type: "checkbox", role: "switch", checked });
  input.addEventListener("change", () => onChange(input.checked));
  return html("label", { class: "toggle" }, input, label);
}

/**
 * The server judges the value, and its error appears here. It is passed on as it is typed:
 * "change" comes with the click or Tab that leaves the field, which a redraw would swallow.
 * @param {string} param  The request field that it fills.
 * @param {string} label
 * @param {{value: number | "", min: number, step: number, placeholder?: string}} attributes
 * @param {(value: number) => void} onChange
 */
export function numberField(param, label, attributes, onChange) {
  const input = html("input", { id: param, type: "number", ...attributes });
  let last = input.value;
  input.addEventListener("input", () => input.value && onChange(Number((last = input.value))));
  input.addEventListener("blur", () => (input.value ||= last));
  return field(param, label, input);
}

/**
 * A button that may have nothing to do. Unlike a `disabled` one, it can keep the focus.
 * @param {string} id
 * @param {string} text
 * @param {boolean} isEnabled
 * @param {() => void} onClick
 */
export function guardedButton(id, text, isEnabled, onClick) {
  const attributes = isEnabled ? { onclick: onClick } : { "aria-disabled": "true" };
  return html("button", { id, ...attributes }, text);
}

/**
 * Makes a set of buttons one stop for the Tab key, with arrow keys to move among them.
 * @param {HTMLElement} group
 * @param {number} [columns]  How far the up and down keys move.
 */
export function roving(group, columns = 1) {
  const buttons = [...group.querySelectorAll("button")];
  /** @param {EventTarget | null} stop */
  const setStop = (stop) =>
    buttons.forEach((button) => (button.tabIndex = button === stop ? 0 : -1));
  setStop(buttons.find((button) => button.matches("[aria-pressed=true], .query")) ?? buttons[0]);
  group.addEventListener("focusin", ({ target }) => setStop(target));
  group.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    if (!step || isShortcut(event)) return;
    event.preventDefault();
    buttons[buttons.findIndex((button) => button === event.target) + step]?.focus();
  });
  return group;
}

/**
 * A long list of chips scrolls, and would open with its chosen one out of sight.
 * @param {HTMLElement} list
 */
function scrollToPressed(list) {
  const pressed = list.querySelector("[aria-pressed=true]");
  if (!pressed || list.scrollTop > 0 || list.contains(document.activeElement)) return;
  list.scrollTop = pressed.getBoundingClientRect().bottom - list.getBoundingClientRect().bottom;
}

/**
 * A row of tokens that can be pressed.
 * @param {string} id
 * @param {string} label
 * @param {string[]} labels
 * @param {(index: number) => boolean} isPressed
 * @param {(index: number) => void} onPress
 */
export function chips(id, label, labels, isPressed, onPress) {
  const buttons = labels.map((text, i) => {
    const pressed = { "aria-pressed": String(isPressed(i)), onclick: () => onPress(i) };
    return html("button", { id: `${id}-${i}`, class: "chip", ...pressed }, text);
  });
  const list = roving(html("div", { id: `${id}-list`, class: "chips" }, buttons));
  requestAnimationFrame(() => scrollToPressed(list));
  return html(
    "div",
    { id, class: "field", role: "group", "aria-label": label },
    html("span", { class: "label" }, label),
    list,
  );
}

/** @param {...(Child | Child[])} controls */
export const toolbar = (...controls) => html("div", { class: "toolbar" }, ...controls);

/**
 * A row of named numbers.
 * @param {{name: string, title: string, about: string, value: string}[]} items
 */
export function statRow(items) {
  const entries = items.map(({ name, title, about, value }) =>
    html("div", { "data-stat": name, title: about }, html("dt", {}, title), html("dd", {}, value)),
  );
  return html("dl", { class: "stats" }, entries);
}

/** @param {...Child} text */
export const note = (...text) => html("p", { class: "note" }, ...text);

/**
 * @param {{id: string, title: string, about?: string, actions?: Child}} heading
 * @param {...(Child | Child[])} content
 */
export function card({ id, title, about, actions }, ...content) {
  const header = html("header", {}, html("h2", {}, title), actions, about && note(about));
  return html("section", { id, class: "card" }, header, ...content);
}
