// The rows of a page that is one file, and the filtering of them.

const TEXTS = DATA.texts.map((stored) => new DocumentText(stored));
const ROWS = DATA.cards;

function linkRows() {
  const articles = document.querySelectorAll("article");
  const counts = TEXTS.map(() => 0);
  for (const number of DATA.text_numbers) counts[number] += 1;
  ROWS.forEach((row, number) => {
    row.number = number;
    row.article = articles[number];
    row.textNumber = DATA.text_numbers[number];
    row.text = TEXTS[row.textNumber];
    row.siblings = counts[row.textNumber];
    row.question = QUESTION_NUMBERS.get(row.query);
    row.error = DATA.numeric && row.truth ? Math.abs(row.answer[0] - row.truth[0]) : null;
  });
}
linkRows();

/** The rows that have a true label to compare with their answer. */
const LABELLED = ROWS.filter((row) => row.truth !== null);
const HAS_TRUE_LABELS = !DATA.numeric && LABELLED.length > 0;
// Against an LLM's labels, a figure is agreement and not accuracy.
const IS_AGREEMENT = LABELLED.some((row) => row.model_labelled);
const ACCURACY = IS_AGREEMENT ? "Agreement" : "Accuracy";

/** Ranges of confidence, or of a regression's answers. Every row lies in exactly one. */
function makeBands() {
  let edges = [0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99, 1];
  if (DATA.numeric) {
    const answers = ascending(ROWS.map((row) => row.answer[0]));
    const [least, most] = [answers[0], answers.at(-1)];
    edges = [0, 1, 2, 3, 4, 5].map((fifths) => least + ((most - least) * fifths) / 5);
  }
  const bands = edges.slice(1).map((high, number) => {
    const low = edges[number];
    const name = DATA.numeric
      ? `${formatAmount(low)} to ${formatAmount(high)}`
      : `${Math.round(100 * low)}–${Math.round(100 * high)}%`;
    return { number, low, name, rows: [] };
  });
  for (const row of ROWS) {
    const value = DATA.numeric ? row.answer[0] : row.score;
    row.band = bands.findLastIndex((band) => value >= band.low);
    bands[row.band].rows.push(row);
  }
  return bands;
}
const BANDS = makeBands();

/** With several labels, a view that names one goes by that label's own probability. */
function confidenceOf(row) {
  const [label] = DATA.several ? labelsInView() : [];
  return label === undefined ? row.score : probabilityOf(row, label);
}

// A choice is offered only if it applies to this page's data.
const SHOWS = {
  "": { name: "Everything", offered: true, keeps: () => true },
  wrong: {
    name: IS_AGREEMENT ? "Differing answers" : "Wrong answers",
    offered: HAS_TRUE_LABELS,
    keeps: (row) => row.wrong === true,
  },
  right: {
    name: IS_AGREEMENT ? "Agreeing answers" : "Right answers",
    offered: HAS_TRUE_LABELS,
    keeps: (row) => row.wrong === false,
  },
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
  "": {
    name: DATA.keeps_order ? "As ranked" : "As in the data",
    offered: true,
    key: (row) => row.number,
  },
  unsure: { name: "Least sure first", offered: HAS_SCORES, key: confidenceOf },
  sure: { name: "Most sure first", offered: HAS_SCORES, key: (row) => -confidenceOf(row) },
  error: {
    name: "Largest error first",
    offered: DATA.numeric && LABELLED.length > 0,
    key: (row) => -(row.error ?? -1),
  },
  highest: { name: "Highest first", offered: DATA.numeric, key: (row) => -row.answer[0] },
  lowest: { name: "Lowest first", offered: DATA.numeric, key: (row) => row.answer[0] },
  longest: { name: "Longest first", offered: true, key: (row) => -row.text.text.length },
};

const SHORTCUTS = [
  {
    name: "Confident mistakes",
    offered: HAS_TRUE_LABELS && HAS_SCORES,
    wanted: { show: "wrong", sort: "sure" },
  },
  { name: "Least sure", offered: HAS_SCORES, wanted: { sort: "unsure" } },
  { name: "Largest errors", offered: SORTS.error.offered, wanted: { sort: "error" } },
];

function hasLabel(labels, choice) {
  if (labels === null) return false;
  if (choice === "none") return labels.length === 0;
  if (choice.startsWith("!")) return !labels.includes(Number(choice.slice(1)));
  return labels.includes(Number(choice));
}

function searchTest(pattern) {
  const isIn = (folded) => folded.search(pattern) >= 0;
  const inText = new Map(); // Many questions may share one long text.
  return (row) => {
    row.text.folded ??= fold(row.text.text);
    row.foldedNames ??= [row.id, row.file, row.query].filter(Boolean).map(fold);
    if (!inText.has(row.text)) inText.set(row.text, isIn(row.text.folded));
    return inText.get(row.text) || row.foldedNames.some(isIn);
  };
}

function rowsInView() {
  const tests = [SHOWS[view.show].keeps];
  if (view.label) tests.push((row) => hasLabel(labelOf(row), view.label));
  if (view.truth) tests.push((row) => hasLabel(row.truth, view.truth));
  if (view.answer) tests.push((row) => hasLabel(row.answer, view.answer));
  if (view.question) tests.push((row) => row.question === Number(view.question));
  if (view.low) tests.push((row) => confidenceOf(row) >= Number(view.low) / 100);
  if (view.high) tests.push((row) => confidenceOf(row) <= Number(view.high) / 100);
  if (view.band) tests.push((row) => row.band === Number(view.band));
  if (view.text) tests.push((row) => row.textNumber === Number(view.text));
  if (view.phrase) {
    const withPhrase = new Set(phraseOf(view.phrase).rows);
    tests.push((row) => withPhrase.has(row.number));
  }
  const pattern = patternOf(view.search);
  if (pattern) tests.push(searchTest(pattern));
  const { key } = SORTS[view.sort];
  const kept = ROWS.filter((row) => tests.every((test) => test(row)));
  const keys = new Map(kept.map((row) => [row, key(row)]));
  return kept.sort((a, b) => keys.get(a) - keys.get(b));
}
