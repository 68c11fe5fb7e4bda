// The source of a page that is one file. Its corrections are kept in the browser, and downloaded.
// live.js has the same `source` for a page that has a server.

const STORE_KEY = `hier-select-corrections-${byId("data").dataset.fingerprint}`;

let canSave = true;
let listedRows = [];

const source = {
  movesOn: false, // Whether a label's key also goes to the next card.
  layoutViews: {}, // The filters that each layout starts with.
  pageSize: () => 50,
  savedNote: () => "",
  wholeRow: ({ number }) => ROWS[number],
  candidates: (row, name) => row.fields[name], // A file has only the values that were given.
  count: () => ({ matching: rowsInView().length, total: ROWS.length }),

  /** The next rows of the view after those `listed`. A table counts texts instead of rows. */
  rows(listed, size) {
    if (listed.length === 0) listedRows = rowsInView();
    const seen = new Set(listed);
    const rest = listedRows.filter((row) => !seen.has(row));
    let rows = rest.slice(0, size);
    if (view.layout === "table" && QUESTIONS.length > 0) {
      const texts = new Set([...new Set(rest.map((row) => row.textNumber))].slice(0, size));
      rows = rest.filter((row) => texts.has(row.textNumber));
    }
    const counts = { matching: listedRows.length, total: ROWS.length };
    return { rows, left: rest.length - rows.length, ...counts };
  },

  save(number, decision) {
    loadCorrections(); // Another tab may have added some.
    putDecision(number, decision);
    try {
      localStorage.setItem(STORE_KEY, JSON.stringify(decisions));
    } catch {
      canSave = false;
    }
    showDownload();
    recount();
  },

  start() {
    // In one column the summary comes before the list, and would push it far down.
    if (matchMedia("(max-width: 62rem)").matches) {
      byId("performance").open = false;
      byId("learned").open = false;
    }
    loadCorrections();
    byId("performance").hidden = !DATA.shows_figures;
    drawPerformance();
    byId("learned").hidden = DATA.phrases.length === 0;
    byId("learned").append(element("div", {}, phraseElements(DATA.phrases, phraseButton)));
    showDownload();
    byId("download").addEventListener("click", downloadCorrections);
    // The same page is open in another tab, and was corrected there.
    addEventListener("storage", () => {
      loadCorrections();
      showDownload();
      recount();
    });
  },
};

function phraseButton(heading, { text, rows }, place) {
  const wrong = rows.filter((number) => ROWS[number].wrong).length;
  const mistakes = wrong > 0 ? `, ${formatCount(wrong)} wrong` : "";
  const name = `“${printable(text)}” for ${heading}: ${counted(rows.length, "row")}${mistakes}`;
  return viewButton(
    { phrase: place },
    { "aria-label": name, title: name },
    isolated(printable(text)),
    " ",
    element("small", {}, `×${formatCount(rows.length)}`),
  );
}

function loadCorrections() {
  if (!canSave) return; // What is in memory is newer than what is stored.
  try {
    const stored = JSON.parse(localStorage.getItem(STORE_KEY)) ?? {};
    for (const number of Object.keys({ ...decisions, ...stored }).map(Number)) {
      if (isSame(stored[number], decisions[number])) continue;
      forgetSteps(number);
      putDecision(number, stored[number]);
    }
  } catch {
    canSave = false;
  }
}

const listJson = (labels) => `[${labels.map((number) => DATA.label_json[number]).join(", ")}]`;

function labelJson(row) {
  const label = labelOf(row);
  if (!hasLabelPart(decisions[row.number])) return "null";
  if (DATA.numeric) return JSON.stringify(label[0]);
  return DATA.several ? listJson(label) : DATA.label_json[label[0]];
}

/** The decision's evidence, as a list of spans or one for each label. */
function rationalesOf(row) {
  const { label, evidence } = decisions[row.number];
  const inOrder = (spans) => [...spans].sort(([a], [b]) => a - b);
  if (!row.by_label) return inOrder(evidence.all ?? []);
  const marked = label.filter((number) => evidence[number]?.length > 0);
  return marked.map((number) => ({
    label: JSON.parse(DATA.label_json[number]),
    spans: inOrder(evidence[number]),
  }));
}

/** JSON with Unicode line separators and terminal control characters escaped. */
function inertJson(value) {
  const escape = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value).replace(/[\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, escape);
}

function correctionLine(row) {
  const fields = [
    `"id": ${row.id_json}`,
    `"text": ${inertJson(row.text.original())}`,
    `"label": ${labelJson(row)}`,
  ];
  if (row.query !== null) fields.push(`"query": ${inertJson(row.query)}`);
  const rationales = rationalesOf(row);
  if (rationales.length > 0) fields.push(`"rationales": ${inertJson(rationales)}`);
  const labels = DATA.several && hasLabelPart(decisions[row.number]) ? [...LABELS.keys()] : [];
  const answered = labels.filter((label) => ["yours", "data"].includes(authorOf(row, label)));
  if (answered.length < labels.length) {
    fields.push(`"answered": ${listJson(answered)}`);
    fields.push(`"model_labelled": ${listJson(without(labels, answered))}`);
  }
  for (const [name, values] of Object.entries(decisions[row.number].cells ?? {})) {
    fields.push(`${inertJson(name)}: ${inertJson(values.map((own) => valueText(row, own)))}`);
  }
  return `{${fields.join(", ")}}\n`;
}

function downloadCorrections() {
  const lines = ROWS.filter(isCorrected).map(correctionLine);
  saveFile(new Blob(lines, { type: "application/jsonl" }), "corrections.jsonl");
}

function showDownload() {
  const count = Object.keys(decisions).length;
  const warning =
    "This browser does not let the page save. Download your corrections before you leave.";
  byId("download").textContent = `Download corrections (${formatCount(count)})`;
  byId("download").disabled = count === 0;
  showUnsaved(canSave || count === 0 ? "" : warning);
}
