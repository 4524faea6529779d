/** Saves a chart as a file that looks the same away from the page. */
import { html, svg } from "../ui/dom.js";

const PADDING = 16;
const CAPTION = { line: 18, gap: 10 };
const PNG_SCALE = 2;
const STYLES = [
  ...["fill", "stroke", "stroke-width", "stroke-dasharray", "shape-rendering", "image-rendering"],
  ...["font-family", "font-size", "font-weight", "text-anchor", "dominant-baseline"],
];

/**
 * A chart's description is its caption, with a line for each part between semicolons.
 * @param {SVGSVGElement} chart
 */
const captionLines = (chart) => (chart.getAttribute("aria-label") ?? "").split("; ");

/**
 * A copy with a caption and a background, and with the style sheets' rules as attributes.
 * @param {SVGSVGElement} chart  Must be in the document.
 */
function standalone(chart) {
  const copy = /** @type {SVGSVGElement} */ (chart.cloneNode(true));
  const copies = copy.querySelectorAll("*");
  chart.querySelectorAll("*").forEach((original, i) => {
    if (!original.hasAttribute("class") && original.parentElement?.matches(".cells, .links"))
      return;
    const style = getComputedStyle(original);
    for (const name of STYLES) {
      if (!original.hasAttribute(name)) copies[i].setAttribute(name, style.getPropertyValue(name));
    }
  });
  copy.querySelector(".cursor")?.remove();

  const caption = captionLines(chart);
  const top = PADDING + caption.length * CAPTION.line + CAPTION.gap;
  const { color, fontFamily, backgroundColor } = getComputedStyle(chart.closest(".card") ?? chart);
  const width =
    Math.max(chart.width.baseVal.value, ...caption.map((line) => 7.5 * line.length)) + 2 * PADDING;
  const height = chart.height.baseVal.value + top + PADDING;
  const font = { fill: color, "font-family": fontFamily, "font-size": 13, "font-weight": 600 };
  return svg(
    "svg",
    { width, height, viewBox: `0 0 ${width} ${height}` },
    svg("rect", { width, height, fill: backgroundColor }),
    caption.map((line, i) =>
      svg("text", { x: PADDING, y: PADDING + 10 + i * CAPTION.line, ...font }, line),
    ),
    svg("g", { transform: `translate(${PADDING} ${top})` }, [...copy.children]),
  );
}

/** @param {SVGSVGElement} chart */
function svgBlob(chart) {
  const source = new XMLSerializer().serializeToString(standalone(chart));
  // Tokens can hold control characters, U+FFFE and U+FFFF, which XML cannot.
  return new Blob([source.replace(/[^\P{Cc}\t\n]|[\ufffe\uffff]/gu, "\ufffd")], {
    type: "image/svg+xml",
  });
}

/**
 * @param {Blob} vector
 * @returns {Promise<Blob>}
 */
async function pngBlob(vector) {
  const image = html("img", { src: URL.createObjectURL(vector) });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  const canvas = new OffscreenCanvas(PNG_SCALE * image.width, PNG_SCALE * image.height);
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

/**
 * @param {SVGSVGElement} chart  Must be in the document when this is called.
 * @param {"png" | "svg"} format
 */
export async function saveChart(chart, format) {
  const vector = svgBlob(chart);
  const name = captionLines(chart)[0].toLowerCase().replace(/\W+/g, "-");
  const href = URL.createObjectURL(format === "svg" ? vector : await pngBlob(vector));
  html("a", { href, download: `${name}.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
