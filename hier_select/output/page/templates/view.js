// The view: which rows are listed, in what order and layout. It is stored in the URL's fragment.

const DEFAULT_VIEW = Object.freeze({
  layout: "", // cards; or "table"; or "list", which shows one label's sentences
  about: "", // in a list, the one of several labels that is shown for every row
  search: "",
  show: "", // a key of SHOWS
  label: "", // a label's number; "!3" for rows without label 3; "none" for an empty list
  truth: "", // likewise
  answer: "", // likewise
  question: "", // its number
  low: "", // confidence, in percent
  high: "",
  band: "", // a number in BANDS
  phrase: "", // "2.5" is the sixth phrase under the third heading
  text: "", // a text's number
  sort: "", // a key of SORTS
});

let view = DEFAULT_VIEW;

const isWholeNumber = (value) => /^(0|[1-9]\d*)$/.test(value);
const isPlaceIn = (list, value) => isWholeNumber(value) && Number(value) < list.length;

function phraseOf(value) {
  const [section, place] = value.split(".").map(Number);
  return DATA.phrases[section]?.phrases[place];
}

function isLabelChoice(value) {
  if (DATA.numeric) return false;
  return value === "none" ? DATA.several : isPlaceIn(LABELS, value.replace(/^!/, ""));
}

const isPercent = (value) => HAS_SCORES && /^-?\d*\.?\d+(e[-+]?\d+)?$/i.test(value);

// A URL may have been typed, or made by another page, so invalid values are dropped.
const IS_VALID = {
  layout: (value) => ["table", "list"].includes(value),
  about: (value) => DATA.several && isPlaceIn(LABELS, value),
  search: () => true,
  show: (value) => SHOWS[value]?.offered,
  label: isLabelChoice,
  truth: (value) => HAS_TRUE_LABELS && isLabelChoice(value),
  answer: isLabelChoice,
  question: (value) => isPlaceIn(QUESTIONS, value),
  low: isPercent,
  high: isPercent,
  band: (value) => isPlaceIn(BANDS, value),
  phrase: phraseOf,
  text: isWholeNumber,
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

/** The labels that the view names. Those that it asks for come before those that it excludes. */
function labelsInView() {
  const choices = [view.about, view.label, view.answer, view.truth];
  const excluded = choices.filter((choice) => choice.startsWith("!")).map((c) => c.slice(1));
  const named = [...choices, ...excluded].filter(isWholeNumber).map(Number);
  if (view.phrase) named.push(LABELS.indexOf(DATA.phrases[parseInt(view.phrase)].heading));
  return named;
}
