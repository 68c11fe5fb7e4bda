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
  wholeRow: (row) => row,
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

  save(number, correction) {
    loadCorrections(); // Another tab may have added some.
    putCorrection(number, correction);
    try {
      localStorage.setItem(STORE_KEY, JSON.stringify(corrections));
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
    drawPerformance();
    drawPhrases();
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

function loadCorrections() {
  if (!canSave) return; // What is in memory is newer than what is stored.
  try {
    const stored = JSON.parse(localStorage.getItem(STORE_KEY)) ?? {};
    for (const number of Object.keys({ ...corrections, ...stored }).map(Number)) {
      if (JSON.stringify(stored[number]) === JSON.stringify(corrections[number])) continue;
      forgetSteps(number);
      putCorrection(number, stored[number]);
    }
  } catch {
    canSave = false;
  }
}

function labelJson(row) {
  const label = labelOf(row);
  if (DATA.numeric) return JSON.stringify(label[0]);
  const values = label.map((number) => DATA.label_json[number]);
  return DATA.several ? `[${values.join(", ")}]` : values[0];
}

/** The changed evidence as spans of the text, or null if the model's is unchanged. */
function rationalesOf(row) {
  const { evidence } = corrections[row.number];
  if (!row.by_label) return evidence.all ?? null;
  const changed = labelOf(row).filter((label) => label in evidence);
  if (changed.length === 0) return null;
  return changed.map((label) => ({
    label: JSON.parse(DATA.label_json[label]),
    spans: evidence[label],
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
  if (rationales) fields.push(`"rationales": ${inertJson(rationales)}`);
  return `{${fields.join(", ")}}\n`;
}

function downloadCorrections() {
  const lines = ROWS.filter(isCorrected).map(correctionLine);
  saveFile(new Blob(lines, { type: "application/jsonl" }), "corrections.jsonl");
}

function showDownload() {
  const count = Object.keys(corrections).length;
  const warning =
    "This browser does not let the page save. Download your corrections before you leave.";
  byId("download").textContent = `Download corrections (${formatCount(count)})`;
  byId("download").disabled = count === 0;
  showUnsaved(canSave || count === 0 ? "" : warning);
}
