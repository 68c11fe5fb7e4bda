// The page's data, which page.py or review/api.py wrote. A row is a `Card` of cards.py.

const DATA = JSON.parse(byId("data").content.textContent);
const LABELS = DATA.labels;
const HAS_SCORES = DATA.has_scores ?? !DATA.numeric;
const FIELDS = DATA.fields;
const hasOnlyFields = () => FIELDS.length > 0 && LABELS.length === 0 && !DATA.numeric;
const QUESTIONS = DATA.questions;
const QUESTION_NUMBERS = new Map(QUESTIONS.map((question, number) => [question, number]));

/** One document's text. Offsets count code points as Python does, not UTF-16 units. */
class DocumentText {
  constructor({ text, spans, patches, page_starts: pageStarts, fragments }) {
    Object.assign(this, { text, spans, patches, pageStarts, fragments });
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

  /** The numbers of the sentences that share a character with any of these spans. */
  sentencesIn(spans) {
    return this.spans.flatMap(([start, end], index) =>
      spans.some(([from, to]) => from < end && to > start) ? [index] : [],
    );
  }

  /** A sentence's pages, such as "p. 3" or "pp. 3–4". Null unless the document is a PDF. */
  pages(index) {
    return this.pagesOf(...this.spans[index]);
  }

  pagesOf(start, end) {
    if (this.pageStarts.length === 0) return null;
    const pageOf = (offset) => this.pageStarts.findLastIndex((start) => start <= offset) + 1;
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

/** A `Wording` of cards.py as text, with the labels' present names. */
const worded = (parts) =>
  [parts]
    .flat()
    .map((own) => (Number.isInteger(own) ? LABELS[own] : own))
    .join("");

/** A row's probability for a label. Undefined if the model that answered has no such label. */
const probabilityOf = (row, label) => row.probabilities[label];
