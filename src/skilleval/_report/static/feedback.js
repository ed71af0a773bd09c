// The reviewer's notes and verdicts: kept in the browser as a draft, and saved as a file.

const data = JSON.parse(one("#data").textContent);
const counted = (amount, noun) => `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;

function saveFile(blob, name) {
  const address = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

const feedback = {
  reviews: new Map(),
  isSaved: true,
  hasDraft: true,
  // A draft belongs to these runs and to the feedback that the page was written with, so a newer file wins over it.
  draftKey: `skilleval:${JSON.stringify([data.columns.map((each) => [each.run, each.started]), fingerprint(data.reviews)])}`,

  keyOf: (review) => JSON.stringify([review.run_id, review.case_id, review.trial]),

  of(trial) {
    return { verdict: null, judges: {}, note: "", ...trial, ...this.reviews.get(this.keyOf(trial)) };
  },

  put(review) {
    const whole = { ...review, judges: review.judges ?? {}, note: review.note ?? "" };
    const isEmpty = !whole.verdict && !whole.note.trim() && !Object.keys(whole.judges).length;
    if (isEmpty) this.reviews.delete(this.keyOf(whole));
    else this.reviews.set(this.keyOf(whole), whole);
  },

  change(trial, changes) {
    this.put({ ...this.of(trial), ...changes });
    this.keep(false);
  },

  keep(isSaved) {
    this.isSaved = isSaved;
    try {
      localStorage.setItem(this.draftKey, JSON.stringify({ isSaved, reviews: [...this.reviews.values()] }));
    } catch {
      this.hasDraft = false;
    }
    document.dispatchEvent(new Event("feedback"));
  },

  restore() {
    let draft = null;
    try {
      draft = JSON.parse(localStorage.getItem(this.draftKey));
    } catch {
      this.hasDraft = false;
    }
    for (const review of (draft ?? data).reviews) this.put(review);
    this.isSaved = draft?.isSaved ?? true;
  },

  save() {
    if (this.isSaved && !this.reviews.size) return;
    const runs = data.columns.map((each) => each.run);
    const content = { format: data.format, saved_at: new Date().toISOString(), runs, reviews: [...this.reviews.values()] };
    saveFile(new Blob([JSON.stringify(content, null, 2), "\n"], { type: "application/json" }), "feedback.json");
    this.keep(true);
  },

  async load(file) {
    const isText = (value) => typeof value === "string";
    const isReview = (each) => isText(each?.case_id) && Number.isInteger(each.trial) && isText(each.note ?? "");
    try {
      const content = JSON.parse(await file.text());
      if (content?.format > data.format) throw new Error("a newer skilleval wrote it");
      if (!content?.format || !content.reviews?.every?.(isReview)) throw new Error("it is not a feedback file");
      const ours = content.reviews.filter((review) => data.columns.some((each) => each.run === review.run_id));
      if (!ours.length) throw new Error("it reviews no run of this report");
      for (const review of ours) this.put(review);
      this.keep(false);
    } catch (error) {
      const why = error instanceof SyntaxError ? "it is not JSON" : error.message;
      one("#feedback-state").textContent = `${file.name} was not loaded: ${why}.`;
    }
  },
};

function fingerprint(value) {
  let hash = 0;
  for (const letter of JSON.stringify(value)) hash = (hash * 31 + letter.codePointAt(0)) | 0;
  return hash;
}

function showFeedbackState() {
  const { reviews, isSaved } = feedback;
  const next = isSaved ? "Put feedback.json in the run's folder, and run.review() reads it." : "Not saved to a file yet.";
  one("#feedback-state").textContent = reviews.size
    ? `${counted(reviews.size, "trial")} reviewed. ${next}`
    : "Open a trial to leave a note or overrule a verdict.";
  one(".feedback .save").disabled = isSaved && !reviews.size;
  one("#viewer .save").hidden = isSaved;
}

feedback.restore();
showFeedbackState();
document.addEventListener("feedback", showFeedbackState);
for (const button of all(".save")) button.addEventListener("click", () => feedback.save());
one("#load").addEventListener("click", () => one("#feedback-file").click());
one("#feedback-file").addEventListener("change", async ({ target }) => {
  if (target.files.length) await feedback.load(target.files[0]);
  target.value = "";
});
addEventListener("beforeunload", (event) => {
  if (!feedback.isSaved && !feedback.hasDraft) event.preventDefault();
});
