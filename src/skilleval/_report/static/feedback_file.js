// Reading feedback.json. This accepts the same files as _record/review.py, and a test holds the two together.

const REVIEW_KEYS = ["run_id", "case_id", "trial", "verdict", "judges", "note"];
const UTF8_OR_STRAY_BYTE = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|NaN|-?Infinity/g;

const isText = (value) => typeof value === "string";
const isVerdict = (value) => value === "passed" || value === "failed";
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** The checked content of a file that reviews one of these runs. Otherwise it throws an error that says why not. */
function readFeedback(bytes, newestFormat, runIds) {
  const content = ifAllowed(() => parseJson(decodeText(bytes)));
  if (content === undefined) throw new Error("it is not JSON");
  if (Number.isInteger(content?.format) && content.format > newestFormat) throw new Error("a newer skilleval wrote it");
  if (!Number.isInteger(content?.format) || !Array.isArray(content.reviews)) {
    throw new Error('it needs a "format" number and a "reviews" list');
  }
  const faults = content.reviews.flatMap((entry, n) => [...faultsOf(entry)].map((fault) => `reviews[${n}]${fault}`));
  if (faults.length > 5) faults.splice(5, Infinity, `and ${faults.length - 5} more`);
  if (faults.length) throw new Error(faults.join("; "));
  const listed = Array.isArray(content.runs) ? content.runs : [];
  const covered = [...listed.map((id) => (Number.isInteger(id) ? String(id) : id)), ...content.reviews.map((entry) => entry.run_id)];
  if (covered.length && !covered.some((id) => runIds.includes(id))) throw new Error("it reviews no run of this report");
  return content;
}

function* faultsOf(entry) {
  if (!isObject(entry)) return yield " must be an object with run_id, case_id and trial";
  for (const key of Object.keys(entry).filter((key) => !REVIEW_KEYS.includes(key))) {
    const meant = REVIEW_KEYS.find((known) => isSpelledLike(known, key));
    if (meant) yield `.${key} is an unknown key (did you mean "${meant}"?)`;
  }
  for (const key of ["run_id", "case_id"]) if (!isText(entry[key])) yield `.${key} must be text in quotes`;
  if (!Number.isInteger(entry.trial)) yield ".trial must be the trial's number, from 1";
  if (!isText(entry.note ?? "")) yield ".note must be text in quotes";
  if (!isVerdict(entry.verdict ?? "passed")) yield '.verdict must be "passed", "failed" or null';
  const hasJudges = Array.isArray(entry.judges) ? entry.judges.length : entry.judges;
  if (hasJudges && !(isObject(entry.judges) && Object.values(entry.judges).every(isVerdict))) {
    yield '.judges must be judge names, each with "passed" or "failed"';
  }
}

/** UTF-16 or UTF-32 with a byte order mark, or else UTF-8 in which any other byte is Windows-1252. */
function decodeText(bytes) {
  const strictly = (encoding, part) => new TextDecoder(encoding, { fatal: true, ignoreBOM: true }).decode(part);
  const startsWith = (...mark) => mark.every((byte, n) => bytes[n] === byte);
  let text;
  if (startsWith(0xff, 0xfe, 0, 0) || startsWith(0, 0, 0xfe, 0xff)) {
    const view = new DataView(bytes.buffer);
    const letterAt = (_, n) => String.fromCodePoint(view.getUint32(4 * n, bytes[0] === 0xff));
    text = Array.from({ length: Math.ceil(bytes.length / 4) }, letterAt).join("");
  } else if (startsWith(0xff, 0xfe) || startsWith(0xfe, 0xff)) {
    text = strictly(bytes[0] === 0xff ? "utf-16le" : "utf-16be", bytes);
  } else {
    const letterOf = (found) => {
      const part = Uint8Array.from(found, (byte) => byte.charCodeAt(0));
      return ifAllowed(() => strictly("utf-8", part)) ?? strictly("windows-1252", part);
    };
    const byteByByte = () => Array.from(bytes, (byte) => String.fromCharCode(byte)).join("").replace(UTF8_OR_STRAY_BYTE, letterOf);
    text = ifAllowed(() => strictly("utf-8", bytes)) ?? byteByByte();
  }
  return text.replace(/^\ufeff+|\x1a$/g, "");
}

/** Python tells 1.0 from 1, and reads NaN. No key holds such a number, so each becomes true or false: not an integer. */
function parseJson(text) {
  return JSON.parse(text.replace(STRING_OR_NUMBER, (token) => (/^"|^-?\d+$/.test(token) ? token : Number(token) !== 0)));
}

/** As Python's difflib decides it. */
function isSpelledLike(known, word) {
  const [a, b] = [[...known], [...word]];
  return b.length <= 2 * a.length && (2 * lettersInCommon(a, b)) / (a.length + b.length) >= 0.75;
}

/** The longest run that both have, and then the same on each side of it. */
function lettersInCommon(a, b) {
  let [startA, startB, longest] = [0, 0, 0];
  for (let i = 0; i < a.length; i++) {
    for (let j = 0; j < b.length; j++) {
      let length = 0;
      while (i + length < a.length && a[i + length] === b[j + length]) length++;
      if (length > longest) [startA, startB, longest] = [i, j, length];
    }
  }
  if (!longest) return 0;
  const before = lettersInCommon(a.slice(0, startA), b.slice(0, startB));
  return before + longest + lettersInCommon(a.slice(startA + longest), b.slice(startB + longest));
}
