// A card's context: the document in order, with long runs collapsed, and the evidence map.
//
// While it is open, `row.context` is { label, unfolded }: whose evidence the ticks change, and the
// numbers of the sentences that are shown.

const LONG_DOCUMENT = 30; // sentences
const NEIGHBOURS = 2; // on each side of the evidence
const MAX_UNFOLDED = 300;
const UNFOLD_STEP = 10;
const MAP_PLACES = 40; // Sentences that fall in the same place share a mark, so none overlap.

function unfold(row, first, last) {
  const end = Math.min(last, row.text.spans.length - 1);
  for (let index = Math.max(first, 0); index <= end; index++) row.context.unfolded.add(index);
}

/** The sentences of a group that the card lists, by their numbers. */
function listedSentences(row, label) {
  const { asides, selected } = groupOf(row, label);
  const listed = [...asides.map(([, sentence]) => sentence), ...selected];
  return new Map(listed.map((sentence) => [sentence.index, sentence]));
}

function setContext(row, label, target) {
  row.context = { label, unfolded: new Set() };
  const count = row.text.spans.length;
  // Without a model's evidence, the reviewer must read on, and the browser's own search helps.
  if (count <= LONG_DOCUMENT || row.answer === null) unfold(row, 0, MAX_UNFOLDED);
  const centres = [target, ...evidenceOf(row, label), ...listedSentences(row, label).keys()];
  for (const index of [...centres, ...matchingSentences(row).slice(0, UNFOLD_STEP)]) {
    unfold(row, index - NEIGHBOURS, index + NEIGHBOURS);
  }
}

function openContext(row, label, target = evidenceOf(row, label)[0] ?? 0) {
  setContext(row, label, target);
  drawCard(row);
  focusSentence(row, target);
}

function closeContext(row) {
  if (row.answer === null) return row.article.focus(); // The text is all that the card has.
  row.context = null;
  drawCard(row);
  row.article.querySelector(".context-toggle").focus();
}

function focusSentence(row, index) {
  const box = row.article.querySelector(".context");
  const line = box.querySelector(`[data-index="${index}"]`);
  box.scrollTop = line.offsetTop - box.clientHeight / 3;
  (row.article.matches(".no-ticks")
    ? row.article
    : (line.querySelector("input:enabled") ?? row.article)
  ).focus();
}

/** The buttons that expand the hidden sentences from `first` to `last`. */
function foldLine(row, first, last) {
  const show = (text, from, to, target) => {
    const onclick = () => {
      unfold(row, from, to);
      drawCard(row);
      focusSentence(row, target);
    };
    return button({ class: "link", onclick }, text);
  };
  const count = last - first + 1;
  const isLong = count > UNFOLD_STEP;
  const hasTextAfter = last < row.text.spans.length - 1;
  return element(
    "div",
    { class: "fold" },
    isLong && first > 0 && show(`↓ Next ${UNFOLD_STEP}`, first, first + UNFOLD_STEP - 1, first),
    show(`Show ${counted(count, "hidden sentence")}`, first, last, first),
    isLong && hasTextAfter && show(`↑ Previous ${UNFOLD_STEP}`, last - UNFOLD_STEP + 1, last, last),
  );
}

/** The text before a sentence that is in no sentence, such as a line of dashes. */
function textBefore(text, index) {
  const between = text.slice(text.spans[index - 1]?.[1] ?? 0, text.spans[index]?.[0]).trim();
  return between ? element("p", { class: "between", dir: "auto" }, printable(between)) : null;
}

function contextLines(row) {
  const { label, unfolded } = row.context;
  const listed = listedSentences(row, label);
  const selected = groupOf(row, label).selected.map(({ index }) => index);
  const count = row.text.spans.length;
  const lines = [];
  let next = 0;
  for (const index of ascending(unfolded)) {
    if (index > next) lines.push(foldLine(row, next, index - 1));
    const sentence = listed.get(index) ?? plainSentence(row, index);
    const kind = selected.includes(index) ? "selected" : "rest";
    lines.push(textBefore(row.text, index), sentenceLine(row, label, sentence, kind));
    next = index + 1;
  }
  lines.push(next < count ? foldLine(row, next, count - 1) : textBefore(row.text, count));
  return lines;
}

/** Says, and changes, whose evidence the ticks below it are. */
function labelChooser(label, choose) {
  const select = element("select", { "aria-label": "Evidence for" });
  fill(select, label === NO_LABEL_CHOSEN && option(label, "Choose a label…"), labelOptions());
  select.value = label;
  select.addEventListener("change", () => choose(Number(select.value)));
  const find = (found) => choose(Number((select.value = found)));
  const picker =
    LABELS.length > MAX_LABEL_BUTTONS && labelPicker("Find the evidence's label", find);
  const chooser = element("label", {}, "Ticks are evidence for ", select);
  return element("div", { class: "context-label" }, chooser, " ", picker);
}

function contextElement(row) {
  const box = element("div", { class: "context", role: "group", "aria-label": "Context" });
  fill(box, contextLines(row));
  const choose = (label) => {
    const { unfolded } = row.context;
    setContext(row, label, evidenceOf(row, label)[0] ?? 0);
    for (const index of unfolded) row.context.unfolded.add(index);
    fill(box, contextLines(row));
  };
  const canChoose = row.by_label && row.only === null && !row.field && !hasOnlyFields();
  return [canChoose && labelChooser(row.context.label, choose), box];
}

/** `first` is the sentence that a click opens, and `more` counts the others in its place. */
function mapMark(row, place, [first, ...more]) {
  const { label, index, kind, share } = first;
  const what = kind === "selected" ? "Evidence" : "Not selected";
  const whose = label === null ? "" : `${LABELS[label]}. `;
  const where = `sentence ${index + 1}, ${Math.round(100 * share)}% of the way in`;
  const title = `${whose}${what}: ${where}${more.length > 0 ? `, and ${more.length} nearby` : ""}`;
  // These are not tab stops, since the context reaches the same sentences.
  const attributes = { class: kind, title, "aria-label": title, tabindex: -1 };
  const mark = button({ ...attributes, onclick: () => openContext(row, label, index) });
  mark.style.left = `${(100 * place) / MAP_PLACES}%`;
  mark.style.width = `${100 / MAP_PLACES}%`;
  return mark;
}

function mapElement(row) {
  const count = row.text.spans.length;
  if (count <= LONG_DOCUMENT || row.answer === null) return null;
  const places = new Map();
  const add = (label, { index }, kind) => {
    const share = row.text.spans[index][0] / row.text.points.length;
    const place = Math.floor(share * MAP_PLACES);
    places.set(place, [...(places.get(place) ?? []), { label, index, kind, share }]);
  };
  const groups = row.context ? [groupOf(row, row.context.label)] : groupsInView(row);
  for (const { label, selected, asides } of groups) {
    for (const sentence of selected) {
      const isGiven = label === null || row.answer.includes(label);
      add(label, sentence, isGiven ? "selected" : "aside");
    }
    if (label === null) for (const [, sentence] of asides) add(label, sentence, "aside");
  }
  if (places.size === 0) return null;
  const marks = [...places].map(([place, sentences]) => mapMark(row, place, sentences));
  return element(
    "div",
    { class: "map", role: "group", "aria-label": "Map of the evidence" },
    element("span", {}, `Where the evidence lies in ${counted(count, "sentence")}`),
    element("div", { class: "track" }, marks),
  );
}
