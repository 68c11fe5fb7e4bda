// One card. inline.html.j2 draws the same elements for notebooks.

const MAX_OPEN_GROUPS = 3;
const MAX_MATCHES = 3;
const PREVIEW_LENGTH = 200;

function cardHeader(row) {
  const outcome = { true: "wrong", false: "right" }[row.wrong] ?? "";
  const meaning = "The probability that the model gives its answer";
  return element(
    "header",
    {},
    element("span", { class: "answer" }, "Answer ", isolated(row.headline)),
    row.confidence
      ? element("span", { class: "confidence", title: meaning }, row.confidence)
      : null,
    row.verdict ? element("span", { class: `verdict ${outcome}` }, row.verdict) : null,
    element("span", { class: "id" }, row.file === row.id ? "file " : "id ", isolated(row.id)),
    row.file && row.file !== row.id
      ? element("span", { class: "file" }, "file ", isolated(row.file))
      : null,
  );
}

/** The labels that the current filters name. */
function labelsInView() {
  const named = [view.truth, view.answer].filter((choice) => isPlaceIn(LABELS, choice)).map(Number);
  if (view.phrase) named.push(LABELS.indexOf(DATA.phrases[parseInt(view.phrase)].heading));
  return named;
}

/** The groups of those labels, if the row has any, and otherwise all of them. */
function groupsInView(row) {
  const labels = labelsInView();
  const wanted = row.groups.filter((group) => labels.includes(group.label));
  return wanted.length > 0 ? wanted : row.groups;
}

function matchingSentences(row) {
  const pattern = patternOf(view.search);
  const found = [];
  for (let index = 0; pattern && index < row.text.spans.length; index++) {
    if (pattern.test(row.text.sentence(index))) found.push(index);
    if (found.length === MAX_MATCHES) break;
  }
  return found;
}

function asideLines(row, label, heading, sentences) {
  if (sentences.length === 0) return null;
  const lines = sentences.map((sentence) => sentenceLine(row, label, sentence, "aside"));
  return [element("div", { class: "aside-heading" }, heading), lines];
}

function evidenceLines(row, { label, selected, asides }) {
  const listed = listedSentences(row, label);
  const added = evidenceOf(row, label).filter((index) => !listed.has(index));
  return [
    selected.map((sentence) => sentenceLine(row, label, sentence, "selected")),
    asideLines(
      row,
      label,
      "Added by you",
      added.map((index) => plainSentence(row, index)),
    ),
    asides.map(([heading, sentence]) => asideLines(row, label, heading, [sentence])),
  ];
}

function previewOf(text, index) {
  const [sentence, fragment] = [text.sentence(index), text.fragments[index]];
  const before = ["middle", "end"].includes(fragment) ? "… " : "";
  const isCut = sentence.length > PREVIEW_LENGTH || ["start", "middle"].includes(fragment);
  return before + printable(sentence.slice(0, PREVIEW_LENGTH)) + (isCut ? " …" : "");
}

/** One label's evidence. While it is collapsed, its best sentence is shown as a preview. */
function groupElement(row, group, open) {
  const strength = (sentence) => sentence.vote?.[2] ?? 0;
  const [best] = [...group.selected].sort((a, b) => strength(b) - strength(a));
  const preview = best && previewOf(row.text, best.index);
  const summary = element(
    "summary",
    {},
    isolated(LABELS[group.label]),
    " ",
    element("span", { class: group.wrong ? "caption wrong" : "caption" }, group.caption),
    best && !open && [" ", pagesElement(row.text, best.index)],
    best && !open && element("span", { class: "preview", dir: "auto" }, preview),
  );
  const details = element("details", { class: "group", open }, summary);
  const addLines = () => details.append(element("div", {}, evidenceLines(row, group)));
  if (open) addLines();
  else details.addEventListener("toggle", addLines, { once: true });
  return details;
}

function groupElements(row) {
  const wanted = groupsInView(row);
  const rest = row.groups.filter((group) => !wanted.includes(group));
  const added = Object.keys(corrections[row.number]?.evidence ?? {})
    .map(Number)
    .filter((label) => !row.groups.some((group) => group.label === label))
    .map((label) => ({ label, caption: "added by you", selected: [], asides: [] }));
  return [
    wanted.map((group) => groupElement(row, group, wanted.length <= MAX_OPEN_GROUPS)),
    added.map((group) => groupElement(row, group, true)),
    rest.map((group) => groupElement(row, group, false)),
  ];
}

function evidenceElement(row) {
  const { label } = groupsInView(row)[0];
  const evidence = element(
    "div",
    {},
    PER_LABEL ? groupElements(row) : evidenceLines(row, row.groups[0]),
  );
  if (evidence.querySelector(".match")) return evidence;
  // Otherwise nothing on the card would show why the search found it.
  const matches = matchingSentences(row).map((index) => plainSentence(row, index));
  return [evidence, asideLines(row, label, "Found by the search", matches)];
}

function cardFooter(row) {
  const toggle = button(
    {
      class: "context-toggle",
      "aria-expanded": String(Boolean(row.context)),
      onclick: () =>
        row.context ? closeContext(row) : openContext(row, groupsInView(row)[0].label),
    },
    row.context ? "Hide context" : "Show context",
  );
  const siblings = button(
    { class: "link", onclick: () => jumpTo({ text: String(row.textNumber) }) },
    `All ${row.text.rowCount} questions on this text`,
  );
  const hasSiblings = row.query && row.text.rowCount > 1 && !view.text;
  const hasText = row.text.spans.length > 0;
  return element(
    "footer",
    {},
    hasText && toggle,
    hasSiblings ? siblings : null,
    editorElement(row),
  );
}

function drawCard(row) {
  fill(
    row.article,
    cardHeader(row),
    row.query ? element("p", { class: "question", dir: "auto" }, printable(row.query)) : null,
    row.notes.map((note) => element("p", { class: "note" }, note)),
    row.context ? contextElement(row) : evidenceElement(row),
    mapElement(row),
    cardFooter(row),
  );
  row.article.tabIndex = -1;
  row.article.setAttribute("aria-label", `Document ${row.id}`);
  showCorrection(row);
}
