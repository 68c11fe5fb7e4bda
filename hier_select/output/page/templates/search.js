// Search. It finds whole words, in text that is folded as runtime/text/normalise.py folds it.
// search.py is the same for the live page's server, and a test compares the two.

// What folding changes besides ASCII case: an entity, a hyphen at a line's end, or a character.
const FOLDED = new RegExp(
  [
    /&(?:#\d{1,7}|#x[0-9a-fA-F]{1,6}|[a-zA-Z]{2,30}\d{0,2});/,
    /[-‐\u00ad](?<=[\p{L}\p{M}].)[ \t\r]*\n[ \t]*(?=\p{L})/u,
    /[^\0-\x5f\x61-\x7f]\p{M}*|[a-zA-Z]\p{M}+/u,
  ]
    .map(({ source }) => source)
    .join("|"),
  "gu",
);
const MAY_NEED_FOLDING = /[^\0-\x7f]|[&`]|-[ \t\r]*\n/;

// These scripts put no spaces between words, so a match may begin or end anywhere in them.
const UNSPACED = ["Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar"]
  .map((script) => `\\p{scx=${script}}`)
  .join("");
const WORD_CHARACTER = `(?:(?![${UNSPACED}])[\\p{L}\\p{N}\\p{M}])`;
const IS_WORD_CHARACTER = new RegExp(WORD_CHARACTER, "u");

const foldedPieces = new Map();

function foldPiece(piece) {
  if (piece.includes("\n")) return "";
  if (!foldedPieces.has(piece)) {
    // FOLDED lets nothing but one entity get this far, so no markup is parsed.
    const decode = () => new DOMParser().parseFromString(`.${piece.toLowerCase()}`, "text/html");
    let folded = piece.startsWith("&") ? decode().body.textContent.slice(1) : piece;
    folded = folded.normalize("NFKC").toLowerCase().toUpperCase().toLowerCase().normalize("NFKC");
    folded = folded.replace(/\p{Default_Ignorable_Code_Point}/gu, "").replace("i\u0307", "i");
    foldedPieces.set(piece, folded.replace(/[’‘ʼ`]| \u0301/g, "'"));
  }
  return foldedPieces.get(piece);
}

function fold(text) {
  return (MAY_NEED_FOLDING.test(text) ? text.replace(FOLDED, foldPiece) : text).toLowerCase();
}

let lastPattern = { words: "", pattern: null };

/** Matches the words in folded text. A `*` at either end lets the word go on there. */
function patternOf(words) {
  if (words === lastPattern.words) return lastPattern.pattern;
  const [, openStart, core, openEnd] = /^(\*?)(.*?)(\*?)$/s.exec(fold(words).trim());
  const points = Array.from(core);
  const escape = (point) => point.replace(/[\\^$.*+?()[\]{}|/]/, "\\$&");
  // Folding removes a hyphen at a line's end, so one that was typed is optional within a word.
  const body = points
    .map(escape)
    .join("")
    .replace(/\s+/g, "\\s+")
    .replace(/(?<=\p{L})-(?=\p{L})/gu, "-?");
  const isEdge = (isOpen, point) => !isOpen && IS_WORD_CHARACTER.test(point);
  // The start is checked after the words have matched, which is many times faster.
  const start = isEdge(openStart, points[0]) ? `(?<!${WORD_CHARACTER}\\1)` : "";
  const end = isEdge(openEnd, points.at(-1)) ? `(?!${WORD_CHARACTER})` : "";
  lastPattern = { words, pattern: core ? new RegExp(`(${body})${start}${end}`, "gu") : null };
  return lastPattern.pattern;
}

/** Each match as [start, end], in UTF-16 units of the text before folding. */
function matchesIn(text, pattern) {
  const matches = pattern ? [...fold(text).matchAll(pattern)] : [];
  if (matches.length === 0) return [];
  const origins = []; // For each unit of the folded text, the range that it came from.
  let at = 0;
  const copyUpTo = (end) => {
    for (; at < end; at++) origins.push([at, at + 1]);
  };
  for (const { 0: piece, index } of text.matchAll(FOLDED)) {
    copyUpTo(index);
    at = index + piece.length;
    origins.push(...Array(foldPiece(piece).length).fill([index, at]));
  }
  copyUpTo(text.length);
  return matches.map(({ 0: found, index }) => [
    origins[index][0],
    origins[index + found.length - 1][1],
  ]);
}

/** The numbers of a row's sentences that contain the searched words. */
function matchingSentences(row) {
  const pattern = patternOf(view.search);
  if (!pattern) return [];
  row.text.foldedSentences ??= row.text.spans.map((_, index) => fold(row.text.sentence(index)));
  return row.text.foldedSentences.flatMap((text, index) => (text.search(pattern) < 0 ? [] : index));
}
