// The draft of the reviews, kept in the browser, and how two versions of one review become one.
//
// Beside the reviewer's words, a review has:
//   time      when it was last edited, in milliseconds; 0 if unknown
//   replaces  the fingerprints of the versions that it was edited from, so that an old file is known as old
//   isShared  this version may be somewhere else too, such as in a file
//   isSaved   this version is in the last file that was saved

const data = JSON.parse(one("#data").textContent);
const DRAFT_PREFIX = "skilleval-review:";
/** Reports of 0.1.0 kept one draft for a whole page. */
const OLD_DRAFT_PREFIX = "skilleval:";

const trialKey = (review) => JSON.stringify([review.run_id, review.case_id, review.trial]);
const isBlank = (review) => !review.verdict && !review.note.trim() && !Object.keys(review.judges).length;
const namesATrial = (entry) => isText(entry?.run_id) && isText(entry.case_id) && Number.isSafeInteger(entry.trial);
const timeOf = (text) => (isText(text) && Date.parse(text)) || 0;
const union = (...lists) => [...new Set(lists.flat())];

/** A whole review from an entry of a file or a draft, without anything that run.review() would refuse. */
function reviewFrom(entry, others = {}) {
  const judges = Object.entries(isObject(entry.judges) ? entry.judges : {}).filter(([, said]) => isVerdict(said));
  return {
    run_id: entry.run_id,
    case_id: entry.case_id,
    trial: entry.trial,
    verdict: isVerdict(entry.verdict) ? entry.verdict : null,
    judges: Object.fromEntries(judges),
    note: isText(entry.note) ? entry.note : "",
    time: Number.isFinite(entry.time) ? entry.time : 0,
    replaces: Array.isArray(entry.replaces) ? entry.replaces.filter(isText) : [],
    isShared: entry.isShared === true,
    isSaved: entry.isSaved === true,
    ...others,
  };
}

/** A short name for what a review says: its 64-bit FNV-1a hash. */
function fingerprint({ verdict, judges, note }) {
  let hash = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(JSON.stringify([verdict, Object.entries(judges).sort(), note.trim()]))) {
    hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  }
  return hash.toString(36);
}

/** The first note, and then the paragraphs of the second that it lacks. */
function joinNotes(first, second) {
  if (second.trim().startsWith(first.trim())) return second.trim() ? second : first;
  const known = first.split("\n\n").map((paragraph) => paragraph.trim());
  const added = second.split("\n\n").filter((paragraph) => !known.some((other) => other.startsWith(paragraph.trim())));
  return [first, ...added].join("\n\n");
}

/**
 * One review from two versions, and its `outcome`: "same", "ours", "theirs" or "both".
 * A version is dropped only when the other is known to be an edit of it. Time alone never drops a note.
 */
function mergeReviews(ours, theirs) {
  if (!ours) return { ...theirs, outcome: "theirs" };
  const [ourPrint, theirPrint] = [fingerprint(ours), fingerprint(theirs)];
  const time = Math.max(ours.time, theirs.time);
  if (ourPrint === theirPrint) {
    const isSaved = ours.isSaved || (theirs.isSaved && theirs.time === time);
    return { ...ours, time, replaces: union(ours.replaces, theirs.replaces), isShared: true, isSaved, outcome: "same" };
  }
  const replaces = union(ours.replaces, theirs.replaces, [ourPrint, theirPrint]);
  if (ours.replaces.includes(theirPrint) && ours.time === time) return { ...ours, outcome: "ours" };
  if (theirs.replaces.includes(ourPrint) && theirs.time === time) return { ...theirs, replaces, outcome: "theirs" };
  // A saved file that was then changed in an editor still has the time of our version.
  if (theirs.hasOwnTime && theirs.time === ours.time) return { ...theirs, time: time + 1, replaces, outcome: "theirs" };
  // A draft of 0.1.0 has no time. If it was not saved, it is the reviewer's last word.
  const isOursNewer = ours.time === time || (!ours.time && !ours.isSaved);
  const [newer, older] = isOursNewer ? [ours, theirs] : [theirs, ours];
  const words = {
    verdict: newer.verdict ?? older.verdict,
    judges: { ...older.judges, ...newer.judges },
    note: joinNotes(newer.note, older.note),
  };
  const isSaved = theirs.isSaved && fingerprint(words) === theirPrint;
  return { ...ours, ...words, time: time + 1, replaces, isShared: true, isSaved, outcome: isBlank(ours) ? "theirs" : "both" };
}

const isOurRun = (id, started) => data.runs.some((run) => run.id === id && run.started === started);
const storedJson = (key) => ifAllowed(() => JSON.parse(localStorage.getItem(key)));

/** Each trial's review is stored by itself, so tabs and reports that share a run add to one draft. */
const draft = {
  /** By `trialKey`. A blank review stays, as the record that its note was deleted. */
  reviews: new Map(),
  /** The keys of the reviews that the browser would not store. */
  unstored: new Set(),

  /** A review of a run that is not in this report is kept under one that is, so that it is saved again. */
  storageKey(trial) {
    const { id, started } = data.runs.find((run) => run.id === trial.run_id) ?? data.runs[0];
    return DRAFT_PREFIX + JSON.stringify([id, started, trialKey(trial)]);
  },

  stored(trial) {
    const entry = storedJson(this.storageKey(trial));
    return namesATrial(entry) ? reviewFrom(entry) : undefined;
  },

  /** A trial's review, with whatever another tab has done to it. */
  read(trial) {
    const key = trialKey(trial);
    const [ours, stored] = [this.reviews.get(key), this.stored(trial)];
    if (stored && !this.unstored.has(key)) this.reviews.set(key, stored);
    else if (ours) this.write(stored ? mergeReviews(ours, stored) : ours);
    return this.reviews.get(key);
  },

  write(version) {
    const [key, review] = [trialKey(version), reviewFrom(version)];
    this.reviews.set(key, review);
    try {
      localStorage.setItem(this.storageKey(review), JSON.stringify(review));
      this.unstored.delete(key);
    } catch {
      this.unstored.add(key);
      const stale = this.stored(review);
      if (stale) review.replaces = union(review.replaces, [fingerprint(stale)]);
    }
  },

  /** Merges a version from elsewhere into the draft, and gives the outcome. */
  add(theirs) {
    const merged = mergeReviews(this.read(theirs), theirs);
    this.write(merged);
    return merged.outcome;
  },

  /** Takes in what the browser holds under a key, if it is about this report's runs. */
  take(key) {
    if (key.startsWith(DRAFT_PREFIX)) {
      const owner = ifAllowed(() => JSON.parse(key.slice(DRAFT_PREFIX.length)));
      const entry = isOurRun(owner?.[0], owner?.[1]) && storedJson(key);
      if (!namesATrial(entry)) return;
      if (key === this.storageKey(entry)) this.read(entry);
      else this.add(reviewFrom(entry, { isShared: true }));
    } else if (key.startsWith(OLD_DRAFT_PREFIX)) {
      const runs = ifAllowed(() => JSON.parse(key.slice(OLD_DRAFT_PREFIX.length))[0].filter((run) => isOurRun(...run)));
      const old = runs?.length && storedJson(key);
      for (const entry of Array.isArray(old?.reviews) ? old.reviews.filter(namesATrial) : []) {
        const review = reviewFrom(entry, { isShared: true, isSaved: old.isSaved === true });
        if (runs.some(([id]) => id === entry.run_id)) this.add(review);
      }
    }
  },

  refresh() {
    for (const review of [...this.reviews.values()]) this.read(review);
    for (const key of ifAllowed(() => Object.keys(localStorage).sort()) ?? []) this.take(key);
  },

  /** What could not be stored goes into the tab's history entry, which survives a reload. */
  keepInTab() {
    const unstored = [...this.unstored].map((key) => Object.assign(this.reviews.get(key), { isShared: true }));
    if (unstored.length || history.state?.unstored) history.replaceState({ ...history.state, unstored }, "");
  },

  restore() {
    this.refresh();
    for (const review of ifAllowed(() => history.state.unstored) ?? []) this.add(reviewFrom(review));
  },
};
