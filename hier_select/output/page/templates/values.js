// A card's fields: each value with its quote and page, and the controls that choose another.
//
// `row.field` is the field that the card is limited to, or null. `row.choosing` is the one whose
// candidates are open.

const QUOTE_MARGIN = 140; // characters on each side of a value

const fieldsOf = (row) =>
  FIELDS.filter(({ name }) => (row.field ?? name) === name && row.only === null);
const ownValue = (object, name) =>
  object && Object.hasOwn(object, name) ? object[name] : undefined;

/** A cell's values and their author. The values are undefined if nobody has answered. */
function cellOf(row, name) {
  const chosen = ownValue(decisions[row.number]?.cells, name);
  if (chosen) return { values: chosen, author: "yours" };
  const typed = ownValue(row.cells, name)?.map((value) => ({ value }));
  if (typed) return { values: typed, author: row.model_labelled ? "llm" : "data" };
  return { values: ownValue(row.fields, name), author: "model" };
}

/** The server normalises a chosen span. Until then, and in a single file, it is its own value. */
const valueText = (row, { value, start, end }) =>
  value ?? row.text.slice(start, end).replace(/\s+/g, " ");

const cellInWords = (row, values) =>
  values ? printable(values.map((own) => valueText(row, own)).join("; ")) || "none" : "?";

function quoteElement({ text }, { start, end }) {
  const around = text.spans.filter(([from, to]) => from < end && to > start);
  const [first, last] = [around[0]?.[0] ?? 0, around.at(-1)?.[1] ?? text.points.length];
  let [from, to] = [Math.max(first, start - QUOTE_MARGIN), Math.min(last, end + QUOTE_MARGIN)];
  // A cut falls between words.
  if (from > first) from += Array.from(text.slice(from, start)).findIndex((c) => /\s/.test(c)) + 1;
  if (to < last)
    to =
      end +
      Math.max(
        Array.from(text.slice(end, to)).findLastIndex((c) => /\s/.test(c)),
        0,
      );
  [from, to] = [Math.min(from, start), Math.max(to, end)];
  const part = (a, b) => printable(text.slice(a, b));
  const pages = text.pagesOf(start, end);
  return [
    element(
      "p",
      { dir: "auto", "data-start": from },
      from > first && ellipsis("… "),
      [part(from, start), element("mark", {}, part(start, end)), part(end, to)],
      to < last && ellipsis(" …"),
    ),
    pages && element("span", { class: "pages" }, pages),
  ];
}

/** The span of the document that is selected on the card, or null. */
function selectedSpan(row) {
  const selection = getSelection();
  if (selection.isCollapsed) return null;
  const range = selection.getRangeAt(0);
  const lines = [...row.article.querySelectorAll("p[data-start]")].filter((p) =>
    range.intersectsNode(p),
  );
  // The card drops and adds white space, so a place is found by counting the other characters.
  const countTo = (line, node, offset) => {
    const before = new Range();
    before.selectNodeContents(line);
    if (line.contains(node)) before.setEnd(node, offset);
    const content = before.cloneContents();
    content.querySelectorAll(".continues").forEach((each) => each.remove());
    return Array.from(content.textContent.replace(/\s/g, "")).length;
  };
  const after = (line, count) => {
    let at = Number(line.dataset.start);
    for (; count > 0 && at < row.text.points.length; at++) {
      count -= Array.from(printable(row.text.points[at]).replace(/\s/g, "")).length;
    }
    return at;
  };
  if (lines.length === 0) return null;
  const [first, last] = [lines[0], lines.at(-1)];
  const skipped = first.contains(range.startContainer)
    ? countTo(first, range.startContainer, range.startOffset)
    : 0;
  const [start, end] = [
    after(first, skipped + 1) - 1,
    after(last, countTo(last, range.endContainer, range.endOffset)),
  ];
  return start < end ? { start, end } : null;
}

/** Makes a value the cell's. In a field of several, it is added or taken out. */
function chooseValue(row, { name, several }, chosen) {
  const now = several ? (cellOf(row, name).values ?? []).filter(({ end }) => end) : [];
  const others = now.filter((own) => valueText(row, own) !== valueText(row, chosen));
  if (!several) row.choosing = null;
  setCell(row, name, others.length < now.length ? others : [...now, chosen]);
  if (!several) row.article.focus({ preventScroll: true });
}

function chooserElement(row, field, values) {
  const hint = element("span", { class: "caption" }, "Or select any words on this card, and");
  const useSelection = () => {
    const span = selectedSpan(row);
    hint.classList.toggle("problem", !span);
    if (span) chooseValue(row, field, span);
  };
  const keepSelection = (event) => event.preventDefault();
  const use = button({ onclick: useSelection, onmousedown: keepSelection }, "Use the selection");
  const line = (own) => {
    const isChosen = values?.some((other) => valueText(row, other) === own.value);
    const attributes = { "aria-pressed": String(Boolean(isChosen)), "data-control": own.value };
    return element(
      "div",
      { class: "quote" },
      button(
        { ...attributes, onclick: () => chooseValue(row, field, own) },
        isolated(printable(own.value)),
      ),
      quoteElement(row, own),
    );
  };
  const candidates = row.candidates.get(field.name);
  const list =
    candidates?.length === 0
      ? explanation("No value of this type was found.")
      : candidates?.map(line);
  return element(
    "div",
    { class: "chooser" },
    element("div", { class: "candidates" }, list),
    element("div", { class: "line" }, hint, use),
  );
}

async function openChooser(row, name) {
  row.choosing = name;
  row.showValues();
  if (name === null || row.candidates.has(name)) return;
  const found = await source.candidates(row, name);
  row.candidates.set(name, found);
  row.showValues();
  if (found.length === 0 && !row.context && row.showDecision) toggleContext(row);
}

function fieldElement(row, field) {
  const { name } = field;
  const { values, author } = cellOf(row, name);
  const scores = (values ?? []).map(({ score }) => score).filter(isPresent);
  const likely = scores.length > 0 && `${formatProbability(Math.min(...scores))} likely`;
  const whose = author === "model" ? likely : AUTHORS[author].name;
  const isOpen = row.choosing === name;
  const control = (text, onclick, more) => button({ onclick, "data-control": text, ...more }, text);
  const quoted = (values ?? []).filter(({ end }) => end);
  const isNone = author === "yours" && values.length === 0;
  const heading = element(
    "div",
    { class: "line" },
    element("span", { class: "name" }, isolated(printable(name))),
    element("b", { class: author }, isolated(cellInWords(row, values))),
    element("span", { class: "caption" }, whose),
    author === "yours" && control("Clear", () => setCell(row, name, null), { class: "link" }),
    author === "model" && quoted.length > 0 && control("Right", () => setCell(row, name, values)),
    control("None", () => setCell(row, name, []), { "aria-pressed": String(isNone) }),
    control("Another…", () => openChooser(row, isOpen ? null : name), {
      "aria-expanded": String(isOpen),
    }),
  );
  return element(
    "div",
    { class: "value", role: "group", "aria-label": printable(name) },
    heading,
    quoted.map((own) => element("div", { class: "quote chosen" }, quoteElement(row, own))),
    isOpen && chooserElement(row, field, values),
  );
}

/** `row.showValues` draws them again, and keeps the focus on the same control. */
function valuesElement(row) {
  const box = element("div", { class: "values" });
  let drawn = null;
  row.showValues = () => {
    const cells = fieldsOf(row).map(({ name }) => [
      name,
      cellOf(row, name),
      row.candidates.has(name),
    ]);
    if (isSame(drawn, [cells, row.choosing])) return;
    drawn = [cells, row.choosing];
    const focused = box.contains(document.activeElement) && document.activeElement;
    const key = (own) => `${own.closest(".value")?.ariaLabel} ${own.dataset.control}`;
    const wanted = focused && key(focused);
    fill(
      box,
      fieldsOf(row).map((field) => fieldElement(row, field)),
    );
    const again = [...box.querySelectorAll("button")].find((own) => key(own) === wanted);
    if (focused) (again ?? row.article).focus({ preventScroll: true });
  };
  return box;
}
