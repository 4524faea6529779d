/** The one tooltip, which screen readers also announce. */
import { byId, html } from "./dom.js";

const GAP = 10;

/**
 * @param {DOMRect} anchor
 * @param {string} subject
 * @param {string} value
 */
export function showTooltip(anchor, subject, value) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(html("span", {}, subject), " ", html("strong", {}, value));
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const rightmost = document.documentElement.clientWidth - width - GAP;
  const left = Math.max(GAP, Math.min(anchor.left, rightmost));
  const above = anchor.top - height - GAP;
  tooltip.style.left = `${scrollX + left}px`;
  tooltip.style.top = `${scrollY + (above > 0 ? above : anchor.bottom + GAP)}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
