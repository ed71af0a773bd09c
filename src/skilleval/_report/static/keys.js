// The keyboard. The list that readers see is in viewer.html.

function moveTo(square) {
  if (!square) return;
  grid.point(square);
  square.focus();
}

function moveInGrid(step) {
  if (grid.cursor) moveTo(document.activeElement === grid.cursor ? grid.nextCase(step) : grid.cursor);
}

const beside = (square, squares, step) => squares[squares.indexOf(square) + step];
const moveInRow = (step) => moveTo(beside(grid.cursor, squaresIn(rowOf(grid.cursor)), step));

function nextTrial(step) {
  const square = beside(viewer.active, squaresIn(rowOf(viewer.active), columnOf(viewer.active)), step);
  if (square) viewer.open(square);
}

const KEYS_ANYWHERE = { t: switchTheme, s: () => feedback.save(), "?": () => one("#help").showModal() };
const KEYS_ON_PAGE = {
  j: () => moveInGrid(1),
  k: () => moveInGrid(-1),
  f: () => grid.setFilter(grid.filter === "failed" ? "all" : "failed"),
  "/": () => one("#search").focus(),
};
const KEYS_ON_SQUARE = {
  ArrowDown: () => moveInGrid(1),
  ArrowUp: () => moveInGrid(-1),
  ArrowRight: () => moveInRow(1),
  ArrowLeft: () => moveInRow(-1),
};
const KEYS_IN_VIEWER = {
  j: () => viewer.nextCase(1),
  k: () => viewer.nextCase(-1),
  ArrowRight: () => nextTrial(1),
  ArrowLeft: () => nextTrial(-1),
  p: () => viewer.control('[data-verdict="passed"]').click(),
  x: () => viewer.control('[data-verdict="failed"]').click(),
  n: () => viewer.control("textarea").focus(),
  o: () => viewer.switchSide(),
  c: copyLink,
};

function actionFor({ key, target }) {
  if (one("#help").open || one("#copy").open) return null;
  if (key.startsWith("Arrow") && target.matches(SCROLLERS) && scrollsSideways(target)) return null;
  if (target.matches("textarea")) return key === "Escape" && (() => one("#scroller").focus());
  if (target.matches("input")) return ["Enter", "ArrowDown"].includes(key) && (() => moveTo(grid.cursor));
  if (dialog.open) return KEYS_IN_VIEWER[key] ?? KEYS_ANYWHERE[key];
  return (target === grid.cursor && KEYS_ON_SQUARE[key]) || (KEYS_ON_PAGE[key] ?? KEYS_ANYWHERE[key]);
}

document.addEventListener("keydown", (event) => {
  const action = !event.ctrlKey && !event.metaKey && !event.altKey && !event.isComposing && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
});
one("#help-button").addEventListener("click", KEYS_ANYWHERE["?"]);
