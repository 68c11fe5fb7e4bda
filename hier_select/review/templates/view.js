// The view: which rows are listed, and in what order. It is stored in the URL's fragment.

const DEFAULT_VIEW = Object.freeze({
  search: "",
  show: "", // a key of SHOWS
  truth: "", // a label's number; "!3" for rows without label 3; "none" for an empty list
  answer: "", // likewise
  question: "", // its number
  low: "", // confidence, in percent
  high: "",
  band: "", // a number in BANDS
  phrase: "", // "2.5" is the sixth phrase under the third heading
  text: "", // a number in TEXTS
  sort: "", // a key of SORTS
});

const HAS_TRUE_LABELS = !DATA.numeric && LABELLED.length > 0;

// A choice is offered only if it applies to this page's data.
const SHOWS = {
  "": { name: "Everything", offered: true, keeps: () => true },
  wrong: { name: "Wrong answers", offered: HAS_TRUE_LABELS, keeps: (row) => row.wrong === true },
  right: { name: "Right answers", offered: HAS_TRUE_LABELS, keeps: (row) => row.wrong === false },
  unknown: ifAny("Unknown labels", (row) => row.unknown.length > 0),
  abstained: ifAny("Abstained", (row) => row.abstained),
  warned: ifAny("With a warning", (row) => Boolean(row.warning)),
  corrected: { name: "Corrected", offered: true, keeps: (row) => isCorrected(row) },
  uncorrected: { name: "Not corrected", offered: true, keeps: (row) => !isCorrected(row) },
};

function ifAny(name, keeps) {
  return { name, offered: ROWS.some(keeps), keeps };
}

// Rows are listed by ascending `key`.
const SORTS = {
  "": { name: "As in the data", offered: true, key: (row) => row.number },
  unsure: { name: "Least sure first", offered: !DATA.numeric, key: (row) => row.score },
  sure: { name: "Most sure first", offered: !DATA.numeric, key: (row) => -row.score },
  error: {
    name: "Largest error first",
    offered: DATA.numeric && LABELLED.length > 0,
    key: (row) => -(row.error ?? -1),
  },
  highest: { name: "Highest first", offered: DATA.numeric, key: (row) => -row.answer[0] },
  lowest: { name: "Lowest first", offered: DATA.numeric, key: (row) => row.answer[0] },
  longest: { name: "Longest first", offered: true, key: (row) => -row.text.text.length },
};

let view = DEFAULT_VIEW;

const isPlaceIn = (list, value) => /^(0|[1-9]\d*)$/.test(value) && Number(value) < list.length;

function phraseOf(value) {
  const [section, place] = value.split(".").map(Number);
  return DATA.phrases[section]?.phrases[place];
}

function isLabelChoice(value) {
  if (DATA.numeric) return false;
  return value === "none" ? DATA.several : isPlaceIn(LABELS, value.replace(/^!/, ""));
}

const isPercent = (value) => !DATA.numeric && /^-?\d*\.?\d+(e[-+]?\d+)?$/i.test(value);

// A URL may have been typed, or made by another page, so invalid values are dropped.
const IS_VALID = {
  search: () => true,
  show: (value) => SHOWS[value]?.offered,
  truth: (value) => HAS_TRUE_LABELS && isLabelChoice(value),
  answer: isLabelChoice,
  question: (value) => isPlaceIn(QUESTIONS, value),
  low: isPercent,
  high: isPercent,
  band: (value) => isPlaceIn(BANDS, value),
  phrase: phraseOf,
  text: (value) => isPlaceIn(TEXTS, value),
  sort: (value) => SORTS[value]?.offered,
};

function viewInAddress() {
  const found = { ...DEFAULT_VIEW };
  for (const [key, value] of new URLSearchParams(location.hash.slice(1))) {
    if (Object.hasOwn(IS_VALID, key) && IS_VALID[key](value)) found[key] = value;
  }
  return found;
}

function addressOf(wanted) {
  const chosen = Object.entries({ ...DEFAULT_VIEW, ...wanted }).filter(([, value]) => value !== "");
  return `#${new URLSearchParams(chosen)}`;
}

/** Matches the words as typed, in any case, with any white space between them. */
function patternOf(words, flags = "") {
  if (!words.trim()) return null;
  const literal = words.trim().replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  return new RegExp(literal.replace(/\s+/g, "\\s+"), `iu${flags}`);
}

function hasLabel(labels, choice) {
  if (labels === null) return false;
  if (choice === "none") return labels.length === 0;
  if (choice.startsWith("!")) return !labels.includes(Number(choice.slice(1)));
  return labels.includes(Number(choice));
}

function searchTest(pattern) {
  const inText = new Map(); // Many questions may share one long text.
  return (row) => {
    if (!inText.has(row.text)) inText.set(row.text, pattern.test(row.text.text));
    const names = [row.id, row.file, row.query];
    return inText.get(row.text) || names.some((name) => pattern.test(name ?? ""));
  };
}

function rowsInView() {
  const tests = [SHOWS[view.show].keeps];
  if (view.truth) tests.push((row) => hasLabel(row.truth, view.truth));
  if (view.answer) tests.push((row) => hasLabel(row.answer, view.answer));
  if (view.question) tests.push((row) => row.question === Number(view.question));
  if (view.low) tests.push((row) => row.score >= Number(view.low) / 100);
  if (view.high) tests.push((row) => row.score <= Number(view.high) / 100);
  if (view.band) tests.push((row) => row.band === Number(view.band));
  if (view.text) tests.push((row) => row.textNumber === Number(view.text));
  if (view.phrase) {
    const withPhrase = new Set(phraseOf(view.phrase).rows);
    tests.push((row) => withPhrase.has(row.number));
  }
  if (view.search.trim()) tests.push(searchTest(patternOf(view.search)));
  const { key } = SORTS[view.sort];
  return ROWS.filter((row) => tests.every((test) => test(row))).sort((a, b) => key(a) - key(b));
}
