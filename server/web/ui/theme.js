/** Light or dark: the system's choice, until the user makes another. */
import { byId } from "./dom.js";

const THEME_ITEM = "attnd-theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export function isDark() {
  const chosen = localStorage.getItem(THEME_ITEM);
  return chosen ? chosen === "dark" : systemIsDark.matches;
}

function apply() {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  byId("theme").setAttribute("aria-pressed", String(isDark()));
}

/** @param {() => void} redraw  Charts choose their colours as they are drawn. */
export function bindTheme(redraw) {
  const change = () => {
    apply();
    redraw();
  };
  systemIsDark.addEventListener("change", change);
  byId("theme").addEventListener("click", () => {
    if (isDark() !== systemIsDark.matches) localStorage.removeItem(THEME_ITEM);
    else localStorage.setItem(THEME_ITEM, isDark() ? "light" : "dark");
    change();
  });
  apply();
}
