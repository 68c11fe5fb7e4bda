// One sentence as a line of a card: its tick, its text and its vote.

const STANCES = { for: "▲ for", other: "▼ favours", against: "▼ against", none: "vote on" };

/** Text in which the searched words, or else the chosen phrase, are marked. */
function withMatches(text) {
  const ranges = matchesIn(text, patternOf(view.search || (phraseOf(view.phrase)?.text ?? "")));

  // The result renders any range of the text, since a match may begin or end within a bold word.
  return (start, end) => {
    const parts = [];
    let at = start;
    for (const [from, to] of ranges) {
      if (to <= start || from >= end) continue;
      const [first, last] = [Math.max(from, start), Math.min(to, end)];
      parts.push(printable(text.slice(at, first)));
      parts.push(element("mark", { class: "match" }, printable(text.slice(first, last))));
      at = last;
    }
    return [...parts, printable(text.slice(at, end))];
  };
}

const ellipsis = (text) =>
  element("span", { class: "continues", title: "The sentence continues" }, text);

function pagesElement(text, index) {
  const pages = text.pages(index);
  return pages && element("span", { class: "pages" }, pages);
}

function sentenceText(text, { index, words }) {
  const whole = text.sentence(index);
  const part = withMatches(whole);
  const unitsBefore = (offset) => text.slice(text.spans[index][0], offset).length;
  const parts = [];
  let at = 0;
  for (const [start, end, vote] of words) {
    const title = vote !== undefined && `This word adds ${formatSigned(vote, 2)} for the answer`;
    parts.push(part(at, unitsBefore(start)));
    at = unitsBefore(end);
    parts.push(element("strong", { title }, part(unitsBefore(start), at)));
  }
  const fragment = text.fragments[index];
  return element(
    "p",
    { dir: "auto", "data-start": text.spans[index][0] },
    ["middle", "end"].includes(fragment) && ellipsis("… "),
    parts,
    part(at, whole.length),
    ["start", "middle"].includes(fragment) && ellipsis(" …"),
  );
}

function voteElement([stance, label, value]) {
  const wording = DATA.numeric
    ? "alone says"
    : [STANCES[stance], " “", isolated(LABELS[label]), "”"];
  const amount = DATA.numeric ? formatAmount(value) : formatSigned(value, 1);
  const title = DATA.numeric
    ? "What the model would answer from this sentence alone"
    : "How far this sentence alone is for the answer, or against it";
  const parts = [element("span", {}, wording), " ", element("b", {}, amount)];
  return element("span", { class: `vote ${stance}`, title }, parts);
}

/** A sentence that the card's data does not list, with its vote if that was kept. */
function plainSentence(row, index) {
  return { index, words: [], vote: row.votes[index] ?? null };
}

/** `label` is the one whose evidence the tick changes: null for the whole answer's, and
    NO_LABEL_CHOSEN while the reviewer has yet to say which. */
function sentenceLine(row, label, sentence, kind) {
  const { index, vote, against } = sentence;
  const tick = element("input", {
    type: "checkbox",
    disabled: label === NO_LABEL_CHOSEN,
    onchange: () => setEvidence(row, label, index, tick.checked),
  });
  const line = element(
    "div",
    {
      class: `sentence ${kind} ${vote?.[0] ?? (against ? "against" : "")}`,
      "data-index": index,
      "data-label": label,
    },
    element("label", { class: "tick" }, tick),
    sentenceText(row.text, sentence),
    pagesElement(row.text, index),
    vote && voteElement(vote),
  );
  showTick(row, line);
  return line;
}

function tickName(row, label, index) {
  if (label === NO_LABEL_CHOSEN)
    return `Choose the label that sentence ${index + 1} is evidence for`;
  const labels = label === null ? labelOf(row) : [label];
  const purpose = DATA.numeric || !labels?.length ? "" : ` for ${namesOf(labels)}`;
  return `Sentence ${index + 1} is evidence${purpose}`;
}

function showTick(row, line) {
  const label = "label" in line.dataset ? Number(line.dataset.label) : null;
  const index = Number(line.dataset.index);
  const isEvidence = evidenceOf(row, label).includes(index);
  const wasEvidence = offeredEvidence(row, label).includes(index);
  const tick = line.querySelector("input");
  tick.checked = isEvidence;
  tick.ariaLabel = tick.parentElement.title = tickName(row, label, index);
  line.classList.toggle("added", isEvidence && !wasEvidence);
  line.classList.toggle("removed", wasEvidence && !isEvidence);
}
