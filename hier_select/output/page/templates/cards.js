// One card. inline.html.j2 draws the same elements for notebooks.
//
// `row.only` is the label that the card is limited to, or null. A row whose `answer` is null has
// no groups, and its card shows the text.

const MAX_OPEN_GROUPS = 3;
const PREVIEW_LENGTH = 200;

function answerElements(row) {
  const note = (text) => element("span", { class: "confidence" }, text);
  if (row.only !== null) {
    const [probability, isFound] = [probabilityOf(row, row.only), row.answer?.includes(row.only)];
    const likely = isPresent(probability) ? `, ${formatProbability(probability)} likely` : "";
    return [
      element("span", { class: "answer" }, isolated(LABELS[row.only])),
      note(row.answer === null ? worded(row.headline) : (isFound ? "Found" : "Not found") + likely),
    ];
  }
  if (row.headline.length === 0 || (row.field && row.answer !== null)) return null;
  if (row.answer === null) return note(worded(row.headline));
  const outcome = { true: "wrong", false: "right" }[row.wrong] ?? "";
  const meaning = "The probability that the model gives its answer";
  return [
    element("span", { class: "answer" }, "Answer ", isolated(worded(row.headline))),
    row.confidence
      ? element("span", { class: "confidence", title: meaning }, row.confidence)
      : null,
    row.verdict.length > 0 && element("span", { class: `verdict ${outcome}` }, worded(row.verdict)),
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
    row.kept.map((text) => element("span", { class: "file" }, isolated(text))),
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
  if (row.by_label && LABELS.length === 1) return 0;
  const isClear = !row.by_label || row.only !== null || labelsInView().length > 0;
  return isClear ? groupsInView(row)[0].label : NO_LABEL_CHOSEN;
}

function asideLines(row, label, heading, sentences) {
  if (sentences.length === 0) return null;
  const lines = sentences.map((sentence) => sentenceLine(row, label, sentence, "aside"));
  return [element("div", { class: "aside-heading" }, worded(heading)), lines];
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
      decisions[row.number]?.evidence[evidenceKey(label)] ? "Chosen by you" : "Marked in the data",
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

/** One label's evidence. While it is folded, one sentence is shown as a preview. */
function groupElement(row, group, open) {
  const { label } = group;
  const [best, ticked] = [bestSentence(group)?.index, evidenceOf(row, label)];
  const index = ticked.length === 0 || ticked.includes(best) ? best : ticked[0];
  const probability = probabilityOf(row, label);
  const likely = isPresent(probability) ? `${formatProbability(probability)} likely · ` : "";
  const isAdded = addedLabels(row).includes(label);
  const absent = isAdded ? "added by you" : `${likely}not given`;
  const caption = group.caption || (row.answer.includes(label) ? "" : absent);
  const preview = { class: "preview", dir: "auto", "data-label": label, "data-index": index };
  const summary = element(
    "summary",
    {},
    isolated(LABELS[label]),
    " ",
    element("span", { class: group.wrong ? "caption wrong" : "caption" }, caption),
    index !== undefined && !open && [" ", pagesElement(row.text, index)],
    index !== undefined && element("span", preview, previewOf(row.text, index)),
  );
  const lines = element("div", {}, open && evidenceLines(row, group));
  const details = element("details", { class: "group", "data-label": label, open }, summary, lines);
  const addLines = () => fill(lines, evidenceLines(row, group));
  if (!open) details.addEventListener("toggle", addLines, { once: true });
  return details;
}

/** The labels that the row has come first. With few labels, every other shows its closest too. */
function groupElements(row) {
  const [named, has] = [union(labelsInView()), union(labelOf(row), row.answer)];
  const isFew = LABELS.length <= MAX_OPEN_CHECKBOXES && !row.shows_text;
  const grouped = row.groups.map(({ label }) => label);
  const found = [...grouped.filter((label) => has.includes(label)), ...has];
  const wanted = [
    ...new Set(named.length > 0 ? named : has.length > 0 ? found : grouped.slice(0, 1)),
  ];
  const others = [...found, ...(row.shows_text ? [] : grouped), ...(isFew ? LABELS.keys() : [])];
  const isOpen = (label) =>
    !row.context &&
    (wanted.includes(label) ? wanted.length <= MAX_OPEN_GROUPS : addedLabels(row).includes(label));
  return [...new Set([...wanted, ...others])].map((label) =>
    groupElement(row, groupOf(row, label), isOpen(label)),
  );
}

/** Opens a label's evidence after a yes, so that the card shows what was saved with it. */
function revealGroup(row, label) {
  const groups = row.article.querySelector(".groups");
  const details = groups?.querySelector(`.group[data-label="${label}"]`);
  if (details) details.open = true;
  else groups?.append(groupElement(row, groupOf(row, label), true));
}

/** The card's evidence, its context, or with several labels both. */
function bodyElements(row) {
  if (row.field) return row.context && contextElement(row);
  if (!row.by_label || row.only !== null || row.answer === null) {
    return row.context ? contextElement(row) : evidenceLines(row, groupsInView(row)[0]);
  }
  const showsText = row.shows_text && !row.context;
  return [
    showsText && element("p", { class: "text", dir: "auto" }, printable(row.text.text.trim())),
    element("div", { class: "groups" }, groupElements(row)),
    row.context && contextElement(row),
  ];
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
  else if (row.text.spans.length > 0) {
    const { label } = groupsInView(row)[0] ?? { label: 0 };
    const [value] = cellOf(row, row.choosing ?? row.field).values ?? [];
    const [target] = value?.end ? row.text.sentencesIn([[value.start, value.end]]) : [];
    openContext(row, label, target);
  }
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
  fill(body, bodyElements(row));
  const hasQuestion = row.query && !(view.layout === "list" && view.question);
  fill(
    row.article,
    cardHeader(row),
    hasQuestion ? element("p", { class: "question", dir: "auto" }, printable(row.query)) : null,
    row.notes.map((note) => element("p", { class: "note" }, note)),
    valuesElement(row),
    body,
    (view.layout !== "list" || row.context) && !row.field && mapElement(row),
    cardFooter(row),
    matchesElement(row, body), // It is last, since its height changes from match to match.
  );
  row.showDecision();
}

/** Draws a card that is new to the list. It may be limited to `only` one label, or one `field`. */
function startCard(row, only, field = null) {
  [row.field, row.choosing, row.candidates] = [field, null, new Map()];
  row.only = DATA.several ? only : null;
  [row.context, row.ticked, row.unticked] = [null, null, null];
  const hasOneGroup = !row.by_label || row.only !== null;
  const showsText =
    row.answer === null || (row.shows_text && hasOneGroup && view.layout !== "list");
  if (showsText) setContext(row, tickLabelOf(row), 0);
  // The card is updated in place, so that focus and scrolling stay where they are.
  row.showDecision = () => {
    row.showEditor();
    row.showValues();
    row.article.classList.toggle("corrected", isDecided(row));
    for (const line of row.article.querySelectorAll(".sentence")) showTick(row, line);
  };
  row.article.classList.toggle("no-ticks", Boolean(field) || hasOnlyFields());
  row.article.tabIndex = -1;
  row.article.ariaLabel = `Document ${row.id}`;
  drawCard(row);
  if (field) openChooser(row, field);
}
