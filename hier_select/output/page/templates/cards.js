// One card. inline.html.j2 draws the same elements for notebooks.
//
// `row.only` is the label that the card is limited to, or null. A row whose `answer` is null has
// no groups, and its card shows the text.

const MAX_OPEN_GROUPS = 3;
const PREVIEW_LENGTH = 200;

function answerElements(row) {
  if (row.answer === null) return element("span", { class: "confidence" }, row.headline);
  if (row.only !== null) {
    const probability = probabilityOf(row, row.only);
    const likely = isPresent(probability) && `${formatProbability(probability)} likely`;
    return [
      element("span", { class: "answer" }, isolated(LABELS[row.only])),
      element("span", { class: "confidence" }, likely),
    ];
  }
  const outcome = { true: "wrong", false: "right" }[row.wrong] ?? "";
  const meaning = "The probability that the model gives its answer";
  return [
    element("span", { class: "answer" }, "Answer ", isolated(row.headline)),
    row.confidence
      ? element("span", { class: "confidence", title: meaning }, row.confidence)
      : null,
    row.verdict ? element("span", { class: `verdict ${outcome}` }, row.verdict) : null,
  ];
}

function cardHeader(row) {
  return element(
    "header",
    {},
    answerElements(row),
    element("span", { class: "id" }, row.file === row.id ? "file " : "id ", isolated(row.id)),
    row.file && row.file !== row.id
      ? element("span", { class: "file" }, "file ", isolated(row.file))
      : null,
  );
}

/** The groups of the labels that the view names, or else all that the row has. */
function groupsInView(row) {
  if (!row.by_label) return [groupOf(row, null)];
  const labels = row.only === null ? union(labelsInView()) : [row.only];
  return labels.length > 0 ? labels.map((label) => groupOf(row, label)) : row.groups;
}

/** The label that a new tick is for. It is never guessed from among several. */
function tickLabelOf(row) {
  const groups = groupsInView(row);
  const isClear = !row.by_label || row.only !== null || labelsInView().length > 0;
  return isClear ? groups[0].label : NO_LABEL_CHOSEN;
}

function asideLines(row, label, heading, sentences) {
  if (sentences.length === 0) return null;
  const lines = sentences.map((sentence) => sentenceLine(row, label, sentence, "aside"));
  return [element("div", { class: "aside-heading" }, heading), lines];
}

function evidenceLines(row, { label, selected, asides }) {
  const ticked = evidenceOf(row, label);
  // A list is for reading the evidence, so it leaves out what speaks against it.
  const shown = view.layout === "list" && selected.length > 0 ? [] : asides;
  const listed = [...selected, ...shown.map(([, sentence]) => sentence)];
  const added = without(
    ticked,
    listed.map(({ index }) => index),
  );
  return [
    selected.map((sentence) => sentenceLine(row, label, sentence, "selected")),
    asideLines(
      row,
      label,
      "Added by you",
      added.map((index) => plainSentence(row, index)),
    ),
    shown.map(([heading, sentence]) => asideLines(row, label, heading, [sentence])),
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
  const isAdded = addedLabels(row).includes(group.label);
  const caption = group.caption || (isAdded ? "added by you" : "not given");
  const summary = element(
    "summary",
    {},
    isolated(LABELS[group.label]),
    " ",
    element("span", { class: group.wrong ? "caption wrong" : "caption" }, caption),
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
  const others = without(
    [...addedLabels(row), ...row.groups.map(({ label }) => label)],
    wanted.map(({ label }) => label),
  );
  const isOpen = (label) => !row.groups.some((group) => group.label === label);
  return [
    wanted.map((group) => groupElement(row, group, wanted.length <= MAX_OPEN_GROUPS)),
    [...new Set(others)].map((label) => groupElement(row, groupOf(row, label), isOpen(label))),
  ];
}

function evidenceElement(row) {
  const hasGroups = row.by_label && row.only === null;
  return element("div", {}, hasGroups ? groupElements(row) : evidenceLines(row, groupsInView(row)[0]));
}

/** The sentences that the search found, one at a time, unless the card shows them all anyway. */
function matchesElement(row, body) {
  const matches = matchingSentences(row);
  const isShown = (index) => body.querySelector(`.sentence[data-index="${index}"]`);
  if (matches.every(isShown)) return null;
  let [place, label] = [matches.findIndex((index) => !isShown(index)), tickLabelOf(row)];
  const [count, line] = [element("span", { class: "match-count" }), element("div")];
  const show = (step) => {
    place = (place + step + matches.length) % matches.length;
    count.textContent = `Found by the search: ${place + 1} of ${counted(matches.length, "sentence")}`;
    fill(line, sentenceLine(row, label, plainSentence(row, matches[place]), "aside"));
  };
  const choose = (chosen) => {
    label = chosen;
    show(0);
  };
  show(0);
  const stepper = (name, text, step) =>
    button({ "aria-label": name, title: name, onclick: () => show(step) }, text);
  const heading = element(
    "div",
    { class: "aside-heading line" },
    matches.length > 1 && [stepper("Previous match", "‹", -1), stepper("Next match", "›", 1)],
    count,
    row.by_label && row.only === null && labelChooser(label, choose),
  );
  return element("div", { class: "matches" }, heading, line);
}

function toggleContext(row) {
  if (row.context) closeContext(row);
  else if (row.text.spans.length > 0) openContext(row, groupsInView(row)[0].label);
}

function cardFooter(row) {
  const toggle = button(
    {
      class: "context-toggle",
      "aria-expanded": String(Boolean(row.context)),
      onclick: () => toggleContext(row),
    },
    row.context ? "Hide context" : "Show context",
  );
  const siblings = button(
    { class: "link", onclick: () => jumpTo({ text: String(row.textNumber) }) },
    `All ${row.siblings} questions on this text`,
  );
  const hasSiblings = row.query && row.siblings > 1 && !view.text && view.layout !== "list";
  const hasContext = row.text.spans.length > 0 && row.answer !== null;
  row.editor = editorElement(row);
  return element("footer", {}, row.editor, hasSiblings ? siblings : null, hasContext && toggle);
}

function drawCard(row) {
  const body = element("div", { class: "body" });
  fill(body, row.context ? contextElement(row) : evidenceElement(row));
  const hasQuestion = row.query && !(view.layout === "list" && view.question);
  fill(
    row.article,
    cardHeader(row),
    hasQuestion ? element("p", { class: "question", dir: "auto" }, printable(row.query)) : null,
    row.notes.map((note) => element("p", { class: "note" }, note)),
    body,
    (view.layout !== "list" || row.context) && mapElement(row),
    cardFooter(row),
    matchesElement(row, body), // It is last, since its height changes from match to match.
  );
  row.showCorrection();
}

/** Draws a card that is new to the list. `only` is the label to limit it to, or null. */
function startCard(row, only) {
  row.only = DATA.several ? only : null;
  row.context = null;
  const showsText = row.answer === null || (row.shows_text && view.layout !== "list");
  if (showsText) setContext(row, tickLabelOf(row), 0);
  // The card is updated in place, so that focus and scrolling stay where they are.
  row.showCorrection = () => {
    row.showEditor();
    row.article.classList.toggle("corrected", isCorrected(row));
    for (const line of row.article.querySelectorAll(".sentence")) showTick(row, line);
  };
  row.article.tabIndex = -1;
  row.article.ariaLabel = `Document ${row.id}`;
  drawCard(row);
}
