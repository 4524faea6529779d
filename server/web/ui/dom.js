/** Builds elements. Strings become text nodes, so nothing a user types is ever read as markup. */

/**
 * @typedef {Node | string | false | null | undefined} Child
 * @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>}
 *   Attributes  A function under "onclick" is a listener. False leaves the attribute out.
 */

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes
 */
export function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === false || value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  return element;
}

/** @param {(Child | Child[])[]} children */
const present = (children) => children.flat().flatMap((child) => child || []);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {...(Child | Child[])} children
 */
export function html(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  element.append(...present(children));
  return setAttributes(element, attributes);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {...(Child | Child[])} children
 */
export function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  element.append(...present(children));
  return setAttributes(element, attributes);
}

/**
 * The API's messages and descriptions use one piece of Markdown: backticks around code. What
 * stands in curly quotes is the user's or a model's text, and stays as it is.
 * @param {string} [text]
 */
export const prose = (text = "") =>
  text
    .split(/(“[^”]*”|`[^`]*`)/)
    .map((part, i) => (i % 2 && part[0] === "`" ? html("code", {}, part.slice(1, -1)) : part));

/**
 * An element of index.html.
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [type]
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof (type ?? HTMLElement))) throw new Error(`The page has no #${id}.`);
  return /** @type {T} */ (element);
}

/**
 * Whether a key is meant for the browser, as Alt+Left is.
 * @param {KeyboardEvent | MouseEvent} event
 */
export const isShortcut = ({ altKey, ctrlKey, metaKey }) => altKey || ctrlKey || metaKey;

/**
 * People press Enter to send, and a line break that they cannot see would change the result.
 * @param {HTMLTextAreaElement} box
 * @param {() => void} send
 */
export function onEnter(box, send) {
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    send();
  });
}

/**
 * Setting a box to its own value would end an input method's composition.
 * @param {HTMLTextAreaElement} box
 * @param {string} text
 */
export function fillBox(box, text) {
  if (box.value !== text) box.value = text;
}

/**
 * Whether a new field only repeats the number being typed in an old one, which may read "0.".
 * @param {Element} old
 * @param {Element} fresh
 */
const repeatsNumber = (old, fresh) =>
  old instanceof HTMLInputElement &&
  fresh instanceof HTMLInputElement &&
  old.valueAsNumber === fresh.valueAsNumber;

/**
 * Replaces a container's content without losing the reader's place: focus and scrolling pass to
 * the new elements with the same ids, and the page does not collapse while charts find their size.
 * @param {HTMLElement} container
 * @param {Child[]} children
 */
export function replaceKeepingFocus(container, children) {
  const focused = container.contains(document.activeElement) ? document.activeElement : null;
  const scrolled = [...container.querySelectorAll("div[id], ol[id]")]
    .map(({ id, scrollTop }) => ({ id, scrollTop }))
    .filter(({ scrollTop }) => scrollTop > 0);
  container.style.minHeight = `${container.offsetHeight}px`;
  container.replaceChildren(...present(children));
  container.style.minHeight = "";
  for (const { id, scrollTop } of scrolled) document.getElementById(id)?.scrollTo(0, scrollTop);
  if (!focused?.id) return;
  const fresh = document.getElementById(focused.id);
  if (fresh && repeatsNumber(focused, fresh)) fresh.replaceWith(focused);
  document.getElementById(focused.id)?.focus({ preventScroll: true });
}
