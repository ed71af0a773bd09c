// One trial in full, beside its counterpart in the other run.

const PARTS = ["facts", "Prompt", "Judges", "Reply", "Outputs", "Deleted inputs", "Steps", "Attachments", "Timeline"];
const STATUSES = { passed: "Passed", failed: "Failed", error: "Could not measure" };
const JSON_TOKEN = /("(?:[^"\\\n]|\\.)*"?)(\s*:)?|-?\b\d[\d.eE+-]*|\b(?:true|false|null)\b/g;

const dialog = one("#viewer");
const make = (tag, className, textContent = "") => Object.assign(document.createElement(tag), { className, textContent });
const statusOf = (square) => square.classList[0];

const viewer = {
  /** The squares on show, in the order of their columns, and the one that the keys act on. */
  shown: [],
  active: null,

  open(square, other = counterpart(square)) {
    const isSameCase = dialog.open && rowOf(this.active) === rowOf(square);
    this.shown = [square, other].filter(Boolean).sort((a, b) => columnOf(a) - columnOf(b));
    const panes = this.shown.map(paneFor);
    if (!isSameCase) this.firstColumn = columnOf(square);
    panes[Math.max(0, this.shown.map(columnOf).indexOf(this.firstColumn))].classList.add("opened");
    arrange(panes);
    this.activate(square);
    const row = rowOf(square);
    one("#viewer-title").textContent = caseOf(row);
    one("#place").textContent = `${grid.matching.indexOf(row) + 1} of ${counted(grid.matching.length, "case")}`;
    one("#previous").disabled = !grid.nextCase(-1);
    one("#next").disabled = !grid.nextCase(1);
    dialog.classList.toggle("paired", panes.length > 1);
    if (!dialog.open) dialog.showModal();
    if (!isSameCase) one("#scroller").scrollTop = 0;
    if (!dialog.contains(document.activeElement) || document.activeElement.disabled) one("#scroller").focus();
    if (!this.isInSight(square) && isSameCase) this.reveal();
    one("#broken-link").hidden = true;
    address.enter(square);
  },

  activate(square) {
    this.active = square;
    grid.point(square);
    one("#copied").textContent = "";
    all("#panes article").forEach((pane, n) => pane.classList.toggle("active", this.shown[n] === square));
  },

  other() {
    return this.shown.find((other) => other !== this.active);
  },

  /** Whether the reader can see the buttons that mark this trial. On a phone, one pane is below the other. */
  isInSight(square) {
    const buttons = one("[data-verdict]", all("#panes article")[this.shown.indexOf(square)]).getBoundingClientRect();
    const view = one("#scroller").getBoundingClientRect();
    return buttons.top >= view.top && buttons.bottom <= view.bottom;
  },

  /** The keys act on a trial that the reader can see. */
  followSight() {
    const other = dialog.open && this.other();
    if (other && !this.isInSight(this.active) && this.isInSight(other)) this.activate(other);
  },

  /** Scrolls to the active pane, unless the panes stand side by side. */
  reveal() {
    if (new Set(all("#panes article").map((pane) => pane.offsetTop)).size > 1) one("#panes .active").scrollIntoView();
  },

  switchSide() {
    if (!this.other()) return;
    this.activate(this.other());
    one("#scroller").focus();
    this.reveal();
    address.enter(this.active);
  },

  /** One of the review's controls, for the trial in sight. */
  control(selector) {
    this.followSight();
    return one(`#panes .active .review ${selector}`);
  },

  nextCase(step) {
    const square = grid.nextCase(step);
    if (square) this.open(square);
  },
};

function counterpart(square) {
  const { beside } = data.columns[columnOf(square)];
  const squares = beside === null ? [] : squaresIn(rowOf(square), beside);
  return squares.find((other) => other.dataset.index === square.dataset.index) ?? squares[0];
}

function paneFor(square) {
  const pane = one("#pane").content.firstElementChild.cloneNode(true);
  const { label } = data.columns[columnOf(square)];
  one("h3", pane).textContent = data.columns.length > 1 ? label : `Trial ${square.dataset.index}`;
  one("h3", pane).append(make("span", "faint", data.columns.length > 1 ? ` trial ${square.dataset.index}` : ""));
  one(".status", pane).textContent = STATUSES[statusOf(square)];
  one(".status", pane).classList.add(statusOf(square));
  for (const sibling of squaresIn(rowOf(square), columnOf(square))) {
    const chooser = Object.assign(make("button", statusOf(sibling)), { title: sibling.title, tabIndex: -1 });
    chooser.setAttribute("aria-current", sibling === square);
    chooser.addEventListener("click", () => viewer.open(sibling, viewer.shown.find((other) => other !== square)));
    one(".trials", pane).append(chooser);
  }
  // Written by the report's own templates, which escape every text.
  one("footer", pane).insertAdjacentHTML("beforebegin", one(`#trial-${square.dataset.trial}`).textContent);
  for (const image of all("[data-image]", pane)) image.src = one(`#image-${image.dataset.image}`).textContent;
  for (const button of all("[data-download]", pane)) button.addEventListener("click", () => download(button.dataset));
  for (const block of all("pre.json", pane)) colourJson(block);
  addReviewing(pane, trialOf(square));
  for (const event of ["pointerdown", "focusin"]) pane.addEventListener(event, () => viewer.activate(square));
  return pane;
}

/** Gives each part a row that the panes share. A prompt that is the same in all is shown once, above them. */
function arrange(panes) {
  const prompts = panes.map((pane) => one('[data-part="Prompt"]', pane));
  const isShared = prompts.every((prompt) => prompt && prompt.textContent === prompts[0].textContent);
  one("#shared").hidden = !isShared;
  if (isShared) {
    one("#shared").replaceChildren(make("h4", "part", "Prompt"), ...prompts[0].children);
    for (const prompt of prompts) prompt.remove();
  }
  for (const part of panes.flatMap((pane) => all("[data-part]", pane))) {
    part.style.gridRow = PARTS.indexOf(part.dataset.part) + 2;
    if (part.dataset.part !== "facts") part.prepend(make("h4", "part", part.dataset.part));
  }
  one("#panes").style.setProperty("--rows", PARTS.length + 1);
  one("#panes").replaceChildren(...panes);
  watchScrollers(dialog);
}

function addReviewing(pane, trial) {
  const note = one("textarea", pane);
  let shownNote;
  const show = () => {
    const review = feedback.of(trial);
    shownNote = review.note;
    if (note.value !== review.note) note.value = review.note;
    for (const button of all("[data-verdict]", pane)) {
      button.setAttribute("aria-pressed", button.dataset.verdict === review.verdict);
    }
    for (const judge of all("[data-judge]", pane)) {
      const wanted = Object.hasOwn(review.judges, judge.dataset.judge) && review.judges[judge.dataset.judge];
      const button = one("header button", judge);
      button.setAttribute("aria-pressed", Boolean(wanted));
      button.textContent = wanted ? `You: should ${wanted === "passed" ? "pass" : "fail"}` : "Overrule";
    }
  };
  const onClick = (button, changesTo) => button.addEventListener("click", () => feedback.change(trial, changesTo));

  for (const button of all("[data-verdict]", pane)) {
    const { verdict } = button.dataset;
    onClick(button, (review) => ({ verdict: review.verdict === verdict ? null : verdict }));
  }
  for (const judge of all("[data-judge]", pane)) {
    const { judge: name, said } = judge.dataset;
    onClick(one("header", judge).appendChild(make("button", "")), ({ judges }) => {
      const { [name]: _, ...others } = judges;
      return { judges: Object.hasOwn(judges, name) ? others : { ...others, [name]: said === "passed" ? "failed" : "passed" } };
    });
  }
  // If another tab has changed the note since it was shown here, both texts are kept.
  const typed = (review) => ({ note: review.note === shownNote ? note.value : joinNotes(note.value, review.note) });
  note.addEventListener("input", () => feedback.change(trial, typed));
  pane.addEventListener("review", show);
  show();
}

function download({ download: number, name }) {
  const encoded = one(`#download-${number}`).textContent.split(",")[1];
  const bytes = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
  // With this type the browser saves the file, and never opens it as a page.
  saveFile(new Blob([bytes], { type: "application/octet-stream" }), name);
}

function colourJson(block) {
  const text = block.textContent;
  const coloured = new DocumentFragment();
  let end = 0;
  for (const { 0: whole, 1: quoted, 2: colon, index } of text.matchAll(JSON_TOKEN)) {
    const token = quoted ?? whole;
    coloured.append(text.slice(end, index), make("span", colon ? "key" : quoted ? "string" : "literal", token));
    end = index + token.length;
  }
  block.replaceChildren(coloured, text.slice(end));
}

table.tBodies[0].addEventListener("click", ({ target }) => {
  const square = target.closest("button") ?? (getSelection().isCollapsed && grid.choice(target.closest("tr")));
  if (square) viewer.open(square);
});
document.addEventListener("feedback", () => {
  for (const pane of all("#panes article")) pane.dispatchEvent(new Event("review"));
});
one("#previous").addEventListener("click", () => viewer.nextCase(-1));
one("#next").addEventListener("click", () => viewer.nextCase(1));
one("#close").addEventListener("click", () => dialog.close());
for (const button of all("dialog .dismiss")) button.addEventListener("click", () => button.closest("dialog").close());
one("#scroller").addEventListener("scroll", () => viewer.followSight());
for (const box of all("dialog")) box.addEventListener("pointerdown", ({ target, offsetX, offsetY }) => {
  const isOutside = offsetX < 0 || offsetY < 0 || offsetX > box.offsetWidth || offsetY > box.offsetHeight;
  if (target === box && isOutside) box.close();
});
