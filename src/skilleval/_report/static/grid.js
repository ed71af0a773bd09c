// Filtering the cases, and moving among their trials. A "square" is the button that stands for one trial.

const table = one(".grid");
const rows = [...table.tBodies[0].rows];
const caseOf = (row) => JSON.parse(row.dataset.case);
const rowOf = (square) => square.closest("tr");
const columnOf = (square) => square.closest("td").cellIndex - 1;
const folded = (text) => text.normalize().toLowerCase();
const wordsOf = (row) => (row.words ??= folded(row.dataset.words));
const squaresIn = (row, column) => all("button", column === undefined ? row : row.cells[column + 1]);
const trialOf = (square) => ({
  run_id: data.columns[columnOf(square)].run,
  case_id: caseOf(rowOf(square)),
  trial: Number(square.dataset.index),
});

const grid = {
  filter: "all",
  limit: Number(table.dataset.page),
  matching: rows,
  /** How many cases do not match the search, but are too long to be searched whole. */
  unsearched: 0,
  cursor: null,
  byCase: new Map(rows.map((row) => [caseOf(row), row])),

  setFilter(filter) {
    this.filter = filter;
    this.limit = Number(table.dataset.page);
    const words = folded(one("#search").value).split(/\s+/).filter(Boolean);
    const hasWords = (row) => words.every((word) => wordsOf(row).includes(word));
    const fits = (row) => (filter === "reviewed" ? one(".reviewed", row) : row.dataset.flags.split(" ").includes(filter));
    const filtered = rows.filter((row) => filter === "all" || fits(row));
    this.matching = filtered.filter(hasWords);
    this.unsearched = filtered.filter((row) => "cut" in row.dataset && !hasWords(row)).length;
    for (const button of all("[data-filter]")) button.setAttribute("aria-pressed", button.dataset.filter === filter);
    this.draw();
    this.point(this.nearby(0, 1));
  },

  draw() {
    const shown = new Set(this.matching.slice(0, this.limit));
    for (const row of rows) if (row.hidden === shown.has(row)) row.hidden = !shown.has(row);
    one("#more").hidden = shown.size === this.matching.length;
    one("#shown").textContent = shown.size
      ? `${shown.size.toLocaleString("en")} of ${counted(this.matching.length, "case")}`
      : "No case matches.";
    if (this.unsearched) one("#shown").append(` (Too long to search whole: ${counted(this.unsearched, "other case")}.)`);
  },

  /** Makes a square the grid's one stop for the Tab key. */
  point(square) {
    if (this.cursor) this.cursor.tabIndex = -1;
    this.cursor = square;
    if (!square) return;
    square.tabIndex = 0;
    if (rowOf(square).hidden) {
      this.limit = this.matching.indexOf(rowOf(square)) + Number(table.dataset.page);
      this.draw();
    }
  },

  /** The trial of a case that a reader most likely wants: one that the filter asks for, else one that went wrong. */
  choice(row, column) {
    const squares = squaresIn(row).filter((candidate) => this.filter !== "failed" || !data.columns[columnOf(candidate)].isReference);
    // In a history, that is in the version that the filter names, or else the newest that made the case worse.
    const named = this.filter.match(/^worse-(\d+)$/)?.[1];
    const fallen = ["all", "worse"].includes(this.filter) ? all("td.worse", row).at(-1) : undefined;
    const preferred = column ?? (named ? Number(named) : fallen ? fallen.cellIndex - 1 : data.columns.length - 1);
    const own = squares.filter((candidate) => columnOf(candidate) === preferred);
    const first = (among, kind) => among.find((candidate) => candidate.classList.contains(kind));
    const asked = first(own, this.filter) ?? first(squares, this.filter);
    return asked ?? first(own, "failed") ?? first(own, "error") ?? own[0] ?? squares[0];
  },

  /** From a position among the matching rows, the first that has a trial. */
  nearby(position, step, column) {
    for (; this.matching[position]; position += step) {
      const square = this.choice(this.matching[position], column);
      if (square) return square;
    }
    return null;
  },

  nextCase(step) {
    const position = this.matching.indexOf(rowOf(this.cursor));
    return this.nearby(position + step, step, columnOf(this.cursor));
  },

  markReviewed() {
    for (const square of all(".reviewed", table)) square.classList.remove("reviewed");
    const reviewed = new Set();
    for (const review of feedback.reviews.values()) {
      const row = this.byCase.get(review.case_id);
      for (const square of row ? all(`[data-index="${review.trial}"]`, row) : []) {
        if (trialOf(square).run_id !== review.run_id) continue;
        square.classList.add("reviewed");
        reviewed.add(row);
      }
    }
    const button = one('[data-filter="reviewed"]');
    button.hidden = !reviewed.size && this.filter !== "reviewed";
    one("span", button).textContent = reviewed.size.toLocaleString("en");
  },
};

grid.markReviewed();
grid.setFilter("all");
document.addEventListener("feedback", () => grid.markReviewed());
for (const button of all("[data-filter]")) button.addEventListener("click", () => grid.setFilter(button.dataset.filter));
one("#search").addEventListener("input", () => grid.setFilter(grid.filter));
one("#more").addEventListener("click", () => {
  grid.limit += 5 * Number(table.dataset.page);
  grid.draw();
});
