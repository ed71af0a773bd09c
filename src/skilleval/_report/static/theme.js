// The scripts in this folder are joined into one module, in the order that markup.py gives.

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

/** The action's result, or undefined where the browser refuses it: storage and history, in a sandboxed frame. */
function ifAllowed(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

const THEME_KEY = "skilleval-theme";
const root = document.documentElement;

function restoreTheme() {
  const theme = ifAllowed(() => localStorage.getItem(THEME_KEY));
  if (theme === "light" || theme === "dark") root.dataset.theme = theme;
}

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  ifAllowed(() => localStorage.setItem(THEME_KEY, root.dataset.theme));
}

restoreTheme();
addEventListener("storage", ({ key }) => key === THEME_KEY && restoreTheme());
one("#theme").addEventListener("click", switchTheme);
