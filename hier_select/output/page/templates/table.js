// The table: a row for each document, a column for each label or question. A cell opens its card.

const MAX_QUESTION_COLUMNS = 100; // Past it, each question gets a row instead.

const AUTHORS = {
  yours: { name: "your answer", mark: "✎" },
  data: { name: "from the data" },
  llm: { name: "model-labelled", mark: "LLM" },
  model: { name: "the model's answer" },
};

let openedRow = null; // A copy of the row whose card is open over the table.

const hasQuestionColumns = () => QUESTIONS.length > 0 && QUESTIONS.length <= MAX_QUESTION_COLUMNS;

function answerInWords(row) {
  const label = labelOf(row);
  if (label === null) return "?";
  return DATA.numeric ? formatAmount(label[0]) : namesOf(label) || "no label";
}

/** `label` is the column's, or null if the cell has the row's whole answer. */
function tableCell(row, label, heading) {
  const made = button({ onclick: () => openCard(row, DATA.several ? label : null) });
  const show = () => {
    const author = authorOf(row, label);
    const has = label === null ? labelOf(row) !== null : Boolean(labelOf(row)?.includes(label));
    const probability = label === null ? row.score : probabilityOf(row, label);
    const isGuess = author === "model" && isPresent(probability);
    const isOpen = author === "model" && !isGuess && (HAS_SCORES || row.answer === null);
    const mark =
      label === null ? answerInWords(row) : has ? "✓" : isGuess ? "" : isOpen ? "?" : "–";
    const note = isGuess
      ? formatProbability(probability)
      : (has || author === "yours") && AUTHORS[author].mark;
    const answer = label === null ? mark : has ? "yes" : "no";
    const said = isOpen && !has ? "no answer yet" : `${answer}, ${AUTHORS[author].name}`;
    made.className = `${author} ${has ? "has" : "lacks"}`;
    made.ariaLabel = made.title = `${row.id}, ${heading}: ${said}`;
    fill(made, isolated(mark), note && [" ", element("small", {}, note)]);
  };
  show();
  row.cellUpdates.push(show);
  return element("td", {}, made);
}

function valueCell(row, { name }) {
  const made = button({ onclick: () => openCard(row, null, name) });
  const show = () => {
    const { values, author } = cellOf(row, name);
    const [said, score] = [cellInWords(row, values), values?.[0]?.score];
    const note = isPresent(score) ? formatProbability(score) : AUTHORS[author].mark;
    made.className = `${author} ${values?.length ? "filled" : "lacks"}`;
    made.ariaLabel = made.title = `${row.id}, ${printable(name)}: ${said}, ${AUTHORS[author].name}`;
    fill(made, isolated(said === "none" ? "–" : said), note && [" ", element("small", {}, note)]);
  };
  show();
  row.cellUpdates.push(show);
  return element("td", {}, made);
}

function tableHeadings() {
  if (hasOnlyFields()) return LABELS;
  if (hasQuestionColumns()) {
    return (view.question ? [QUESTIONS[view.question]] : QUESTIONS).map(printable);
  }
  if (QUESTIONS.length > 0) return ["Question", "Answer"];
  return DATA.numeric || LABELS.length === 0 ? ["Answer"] : LABELS;
}

/** The cells of one line of the table, which has several rows only if they ask questions. */
function tableCells(rows, headings) {
  const [row] = rows;
  if (hasQuestionColumns()) {
    const asked = new Map(rows.map((each) => [printable(each.query ?? ""), each]));
    return headings.map((heading) =>
      asked.has(heading) ? tableCell(asked.get(heading), null, heading) : element("td"),
    );
  }
  if (headings === LABELS) return LABELS.map((name, label) => tableCell(row, label, name));
  const question = row.query && element("td", { class: "words" }, isolated(printable(row.query)));
  return [question, tableCell(row, null, "Answer")];
}

/** A document's questions share a line. A question that it is asked again starts another. */
function tableLines(rows) {
  if (!hasQuestionColumns()) return rows.map((row) => [row]);
  const [lines, asked] = [new Map(), new Map()];
  for (const row of rows) {
    const pair = `${row.textNumber} ${row.query}`;
    asked.set(pair, (asked.get(pair) ?? 0) + 1);
    const key = `${row.textNumber} ${asked.get(pair)}`;
    lines.set(key, [...(lines.get(key) ?? []), row]);
  }
  return [...lines.values()];
}

function addToTable(rows) {
  const [table, headings] = [byId("table"), tableHeadings()];
  const fields = FIELDS.map(({ name }) => printable(name));
  const heading = (text) => element("th", { scope: "col", title: text }, isolated(text));
  fill(table.tHead, element("tr", {}, ["Document", ...headings, ...fields].map(heading)));
  table.classList.toggle("questions", QUESTIONS.length > 0);
  for (const row of rows) {
    row.cellUpdates = [];
    row.showDecision = () => row.cellUpdates.forEach((show) => show());
  }
  for (const line of tableLines(rows)) {
    const [{ file, id, text }] = line;
    const opening = printable(text.slice(0, PREVIEW_LENGTH));
    const name = [isolated(file ?? id), !file && [" ", element("small", { dir: "auto" }, opening)]];
    const first = element(
      "th",
      { scope: "row", title: file ?? opening, class: file && "file-name" },
      name,
    );
    const values = FIELDS.map((field) => valueCell(line[0], field));
    table.tBodies[0].append(element("tr", {}, first, tableCells(line, headings), values));
  }
  drawnRows.push(...rows);
  byId("table-box").hidden = drawnRows.length === 0;
}

function clearTable() {
  byId("table").tBodies[0].replaceChildren();
  byId("table-box").hidden = true;
  byId("opened").close();
}

async function openCard(row, label, field = null) {
  const whole = await source.wholeRow(row);
  if (!whole) return;
  openedRow = { ...whole, article: element("article") };
  startCard(openedRow, label, field);
  fill(byId("opened-card"), openedRow.article);
  if (!byId("opened").open) byId("opened").showModal();
  openedRow.article.focus();
}
