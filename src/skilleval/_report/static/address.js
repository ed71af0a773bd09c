// The address of an open trial: links to it, and the browser's Back and Forward.

const hashOf = (square) => `#${new URLSearchParams(trialOf(square))}`;
const pageAddress = () => location.href.split("#")[0];
const linkedTrial = () => new URLSearchParams(location.hash.slice(1));
/** A page that a notebook writes into a frame has none. */
const hasAddress = ["file:", "http:", "https:"].includes(location.protocol);

const address = {
  isGoingBack: false,

  /** Opening a trial adds one step to the history, so that Back closes it. A frame's history is its host's. */
  enter(square) {
    if (!hasAddress || this.isGoingBack) return;
    const isStep = !isInFrame && !linkedTrial().has("case_id");
    if (isStep) ifAllowed(() => history.pushState({ isStep }, "", pageAddress() + hashOf(square)));
    else ifAllowed(() => history.replaceState(history.state, "", pageAddress() + hashOf(square)));
  },

  leave() {
    if (!hasAddress || this.isGoingBack || !linkedTrial().has("case_id")) return;
    this.isGoingBack = Boolean(history.state?.isStep);
    ifAllowed(() => (this.isGoingBack ? history.back() : history.replaceState(history.state, "", pageAddress())));
  },

  /** Shows what the address names. */
  follow() {
    const wanted = linkedTrial();
    if (!wanted.has("case_id")) return dialog.close();
    const row = grid.byCase.get(wanted.get("case_id"));
    const fits = (square) => Object.entries(trialOf(square)).every(([key, value]) => (wanted.get(key) ?? `${value}`) === `${value}`);
    const squares = row ? squaresIn(row).filter(fits) : [];
    if (!squares.length) return showBrokenLink(wanted);
    if (!grid.matching.includes(row)) {
      one("#search").value = "";
      grid.setFilter("all");
    }
    viewer.open(squares.find((square) => square === grid.choice(row)) ?? squares[0]);
  },
};

function showBrokenLink(wanted) {
  const [runId, caseId, number] = ["run_id", "case_id", "trial"].map((key) => wanted.get(key));
  const isOtherRun = runId !== null && !data.columns.some((column) => column.run === runId);
  const target = isOtherRun ? `the run "${runId}"` : `${number === null ? "" : `trial ${number} of `}the case "${caseId}"`;
  dialog.close();
  ifAllowed(() => history.replaceState(history.state, "", pageAddress()));
  Object.assign(one("#broken-link"), { hidden: false, textContent: `The link is to ${target}, which this report does not show.` });
  one("#broken-link").focus();
}

async function copyLink() {
  if (!hasAddress) return;
  const link = pageAddress() + hashOf(viewer.active);
  try {
    await navigator.clipboard.writeText(link);
    one("#copied").textContent = "Link copied";
    setTimeout(() => (one("#copied").textContent = ""), 3000);
  } catch {
    offerToCopy("Copy this link", link);
  }
}

one("#copy-link").hidden = !hasAddress;
one("#copy-link").addEventListener("click", copyLink);
dialog.addEventListener("close", () => {
  if (dialog.open || !one("#broken-link").hidden) return;
  address.leave();
  grid.cursor?.focus();
});
addEventListener("popstate", () => {
  const wasOurs = address.isGoingBack;
  address.isGoingBack = false;
  if (!wasOurs) address.follow();
  // The reader opened another trial before the browser had gone back.
  else if (dialog.open) address.enter(viewer.active);
  // The browser scrolls to where the first trial was opened, and the reader may have moved on since.
  else requestAnimationFrame(() => document.activeElement === grid.cursor && grid.cursor.scrollIntoView({ block: "nearest" }));
});
address.follow();
