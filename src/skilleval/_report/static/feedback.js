// The reviewer's notes and verdicts: changing them, loading a file and saving one.

const counted = (amount, noun) => `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;
const isInFrame = window !== top;
const trialsOnPage = new Set(data.trials.map((trial) => JSON.stringify(trial)));

function saveFile(blob, name) {
  const address = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

/** For where the browser may refuse a download or the clipboard. */
function offerToCopy(title, text) {
  one("#copy h2").textContent = title;
  one("#copy textarea").value = text;
  one("#copy").showModal();
  one("#copy textarea").select();
}

/** The reviews of a feedback file. As in run.review(), the last entry for a trial is the one that counts. */
function reviewsIn(file, isSaved) {
  const entries = new Map(file.reviews.filter(namesATrial).map((entry) => [trialKey(entry), entry]));
  return [...entries.values()].map((entry) => {
    const ownTime = timeOf(entry.edited_at);
    return reviewFrom(entry, { time: ownTime || timeOf(file.saved_at), hasOwnTime: ownTime > 0, isShared: true, isSaved });
  });
}

/** A rescored run judges the same outputs, so a review of the first run stands until the trial has its own. */
function inherited(trial) {
  const origin = data.runs.find((run) => run.id === trial.run_id)?.rescoredFrom;
  const review = draft.reviews.get(trialKey({ ...trial, run_id: origin }));
  return review && !isBlank(review) ? { ...review, run_id: trial.run_id } : undefined;
}

const feedback = {
  /** The reviews of this page's trials, by `trialKey`. */
  reviews: new Map(),

  get isSaved() {
    return [...draft.reviews.values()].every((review) => review.isSaved);
  },

  /** What a file would hold. A blank review is needed only to cancel an inherited one. */
  get entries() {
    return [...draft.reviews.values()].filter((review) => !isBlank(review) || inherited(review));
  },

  of(trial) {
    return draft.reviews.get(trialKey(trial)) ?? inherited(trial) ?? reviewFrom(trial);
  },

  /** `changesTo` is given the review as it is now, which another tab may have changed. */
  change(trial, changesTo) {
    const old = draft.read(trial) ?? this.of(trial);
    const replaces = union(old.replaces, old.isShared ? [fingerprint(old)] : []);
    const review = { ...old, ...changesTo(old), time: Math.max(Date.now(), old.time + 1), replaces, isShared: false };
    draft.write({ ...review, isSaved: isBlank(review) && !replaces.length });
    this.announce();
  },

  announce() {
    const trials = [...draft.reviews.values()].flatMap((review) => {
      const heirs = data.runs.filter((run) => run.rescoredFrom === review.run_id);
      return [review, ...heirs.map((run) => ({ ...review, run_id: run.id }))];
    });
    const shown = trials.filter((trial) => trialsOnPage.has(trialKey(trial))).map((trial) => this.of(trial));
    this.reviews = new Map(shown.filter((review) => !isBlank(review)).map((review) => [trialKey(review), review]));
    document.dispatchEvent(new Event("feedback"));
  },

  refresh() {
    draft.refresh();
    this.announce();
  },

  save() {
    draft.refresh();
    if (this.isSaved && !this.entries.length) return;
    const reviews = this.entries.map(({ run_id, case_id, trial, verdict, judges, note, time, replaces }) => {
      const edited_at = time ? new Date(time).toJSON() : undefined;
      return { run_id, case_id, trial, verdict, judges, note, edited_at, replaces };
    });
    const content = { format: data.format, saved_at: new Date().toJSON(), runs: data.runs.map((run) => run.id), reviews };
    const text = `${JSON.stringify(content, null, 2)}\n`;
    saveFile(new Blob([text], { type: "application/json" }), "feedback.json");
    // A sandboxed frame blocks a download, and does not tell the page.
    if (isInFrame) offerToCopy("If no download began, copy this into feedback.json", text);
    for (const review of [...draft.reviews.values()]) draft.write({ ...review, isShared: true, isSaved: true });
    this.announce();
  },

  /** Adds a file's reviews to the draft, and says what happened. */
  async load(file) {
    let content;
    try {
      const runIds = data.runs.flatMap((run) => (run.rescoredFrom ? [run.id, run.rescoredFrom] : [run.id]));
      content = readFeedback(new Uint8Array(await file.arrayBuffer()), data.format, runIds);
    } catch (error) {
      one("#feedback-state").textContent = `${file.name} was not loaded: ${error.message}.`;
      return;
    }
    const outcomes = reviewsIn(content, false).map((review) => {
      // Loading a file is the way to get back a review that was deleted.
      const ours = draft.read(review);
      const time = ours && isBlank(ours) ? Math.max(review.time, ours.time + 1) : review.time;
      return [draft.add({ ...review, time }), review];
    });
    this.announce();
    showMerges(`${file.name} was loaded.`, outcomes);
  },
};

/** Tells the reviewer where two versions of a review met. `outcomes` holds pairs of an outcome and a review. */
function showMerges(opening, outcomes) {
  const listed = (wanted, words) => {
    const names = outcomes.filter(([outcome]) => outcome === wanted).map(([, review]) => `${review.case_id} #${review.trial}`);
    return names.length ? ` ${words}: ${names.slice(0, 8).join(", ")}${names.length > 8 ? `, and ${names.length - 8} more` : ""}.` : "";
  };
  one("#feedback-merges").textContent =
    opening + listed("ours", "Your later edit was kept for") + listed("both", "Both notes and the newer verdict were kept for");
}

const isAtRisk = () => [...draft.unstored].some((key) => !draft.reviews.get(key).isSaved);

function showFeedbackState() {
  const { reviews, entries, isSaved } = feedback;
  const elsewhere = entries.filter((review) => !trialsOnPage.has(trialKey(review))).length;
  const sentences = [
    reviews.size ? `${counted(reviews.size, "trial")} reviewed.` : "Open a trial to leave a note or overrule a verdict.",
    elsewhere && `Saving also keeps ${counted(elsewhere, "review")} of other runs or trials.`,
    !isSaved && "Not saved to a file yet.",
    isSaved && entries.length && "Put feedback.json in the run's folder, and run.review() reads it.",
  ];
  one("#feedback-state").textContent = sentences.filter(Boolean).join(" ");
  one("#feedback-merges").textContent = "";
  one(".feedback .save").disabled = isSaved && !entries.length;
  one("#viewer .save").hidden = isSaved;
  for (const warning of all(".no-draft")) warning.hidden = !isAtRisk();
}

document.addEventListener("feedback", showFeedbackState);
draft.restore();
const savedMerges = data.files
  .flatMap((file) => reviewsIn(file, true))
  .map((review) => [draft.add(review), review])
  .filter(([outcome]) => outcome === "both");
feedback.announce();
if (savedMerges.length) showMerges("The feedback in the runs' folders was loaded.", savedMerges);

for (const button of all(".save")) button.addEventListener("click", () => feedback.save());
one("#load").addEventListener("click", () => one("#feedback-file").click());
one("#feedback-file").addEventListener("change", async ({ target }) => {
  const [file] = target.files;
  target.value = "";
  if (file) await feedback.load(file);
});
addEventListener("storage", ({ key, newValue }) => {
  if (newValue === null) return feedback.refresh();
  // Only read here: two tabs that each answered a write with a write could go on for ever.
  const entry = key.startsWith(DRAFT_PREFIX) && storedJson(key);
  if (!namesATrial(entry) || key !== draft.storageKey(entry)) return;
  draft.read(entry);
  feedback.announce();
});
// A page that the browser had put to sleep has missed those events.
addEventListener("pageshow", ({ persisted }) => persisted && feedback.refresh());
document.addEventListener("visibilitychange", () => document.hidden && ifAllowed(() => draft.keepInTab()));
addEventListener("beforeunload", (event) => {
  ifAllowed(() => draft.keepInTab());
  if (isAtRisk()) event.preventDefault();
});
