// The page's data, which the Python in hier_select/review wrote. A row is a `Card` of cards.py.

const DATA = JSON.parse(byId("data").content.textContent);
const LABELS = DATA.labels;

/** One document's text. Offsets count code points as Python does, not UTF-16 units. */
class DocumentText {
  constructor({ text, spans, patches, page_starts: pageStarts, fragments }) {
    Object.assign(this, { text, spans, patches, pageStarts, fragments });
    this.rowCount = 0;
  }

  /** The text as a string or an array, whichever `slice` indexes by code point. */
  get points() {
    this.cachedPoints ??= /[\ud800-\udfff]/.test(this.text) ? Array.from(this.text) : this.text;
    return this.cachedPoints;
  }

  slice(start, end) {
    const part = this.points.slice(start, end);
    return Array.isArray(part) ? part.join("") : part;
  }

  sentence(index) {
    return this.slice(...this.spans[index]);
  }

  /** A sentence's pages, such as "p. 3" or "pp. 3–4". Null unless the document is a PDF. */
  pages(index) {
    if (this.pageStarts.length === 0) return null;
    const pageOf = (offset) => this.pageStarts.findLastIndex((start) => start <= offset) + 1;
    const [start, end] = this.spans[index];
    const [first, last] = [pageOf(start), pageOf(end - 1)];
    return first === last ? `p. ${first}` : `pp. ${first}–${last}`;
  }

  /** The user's text, including the markup that the model read as white space. */
  original() {
    const points = Array.from(this.text);
    for (const [start, patch] of this.patches) {
      Array.from(patch).forEach((point, offset) => (points[start + offset] = point));
    }
    return points.join("");
  }
}

const TEXTS = DATA.texts.map((stored) => new DocumentText(stored));
const ROWS = DATA.cards;
const QUESTIONS = [...new Set(ROWS.map((row) => row.query).filter(Boolean))];

function linkRows() {
  const articles = document.querySelectorAll("article");
  const questionNumbers = new Map(QUESTIONS.map((question, number) => [question, number]));
  ROWS.forEach((row, number) => {
    row.number = number;
    row.article = articles[number];
    row.textNumber = DATA.text_numbers[number];
    row.text = TEXTS[row.textNumber];
    row.text.rowCount += 1;
    row.question = questionNumbers.get(row.query);
    row.error = DATA.numeric && row.truth ? Math.abs(row.answer[0] - row.truth[0]) : null;
  });
}
linkRows();

/** The rows that have a true label to compare with their answer. */
const LABELLED = ROWS.filter((row) => row.truth !== null);

/** Whether each label has evidence of its own. */
const PER_LABEL = ROWS.some((row) => row.groups.some((group) => group.label !== null));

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
