// The reviewer's corrections: changing them, keeping them in the browser, and the download.
//
// A row's correction is { label, evidence }. `label` has the form of `row.answer`. `evidence`
// has sentence numbers under each key whose evidence was changed: a label's number, or "all".

const STORE_KEY = `hier-select-corrections-${byId("data").dataset.fingerprint}`;

let corrections = {};
let canSave = true;

function loadCorrections() {
  if (!canSave) return; // What is in memory is newer than what is stored.
  try {
    corrections = JSON.parse(localStorage.getItem(STORE_KEY)) ?? {};
  } catch {
    canSave = false;
  }
}

/** Replaces a row's correction. Null removes it. */
function saveCorrection(row, correction) {
  loadCorrections(); // Another tab may have added some.
  if (correction) corrections[row.number] = correction;
  else delete corrections[row.number];
  try {
    localStorage.setItem(STORE_KEY, JSON.stringify(corrections));
  } catch {
    canSave = false;
  }
  showCorrection(row);
  showDownload();
}

const isCorrected = (row) => row.number in corrections;
const evidenceKey = (label) => label ?? "all";

/** The label that the row would be downloaded with. Until one is chosen, it is the data's. */
function labelOf(row) {
  return corrections[row.number]?.label ?? row.truth ?? row.answer;
}

function modelEvidence(row, label) {
  const group = row.groups.find((candidate) => candidate.label === label);
  return group ? group.selected.map((sentence) => sentence.index) : [];
}

function evidenceOf(row, label) {
  return corrections[row.number]?.evidence[evidenceKey(label)] ?? modelEvidence(row, label);
}

function setLabel(row, label) {
  saveCorrection(row, { label, evidence: corrections[row.number]?.evidence ?? {} });
}

function clearLabel(row) {
  const { evidence } = corrections[row.number];
  saveCorrection(row, Object.keys(evidence).length > 0 ? { label: null, evidence } : null);
}

function setEvidence(row, label, index, isEvidence) {
  const others = evidenceOf(row, label).filter((other) => other !== index);
  const sentences = ascending(isEvidence ? [...others, index] : others);
  const evidence = { ...corrections[row.number]?.evidence, [evidenceKey(label)]: sentences };
  if (String(sentences) === String(modelEvidence(row, label))) delete evidence[evidenceKey(label)];

  // `label` stays null while only evidence is changed, so that changing it back leaves nothing.
  let chosen = corrections[row.number]?.label ?? null;
  if (isEvidence && label !== null && label in evidence && !labelOf(row).includes(label)) {
    chosen = ascending([...labelOf(row), label]); // Evidence for a label implies the label.
  }
  const isEmpty = chosen === null && Object.keys(evidence).length === 0;
  saveCorrection(row, isEmpty ? null : { label: chosen, evidence });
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
  const spansOf = (key) => evidence[key].map((index) => row.text.spans[index]);
  if (!PER_LABEL) return "all" in evidence ? spansOf("all") : null;
  const changed = labelOf(row).filter((label) => label in evidence);
  if (changed.length === 0) return null;
  return changed.map((label) => ({
    label: JSON.parse(DATA.label_json[label]),
    spans: spansOf(label),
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
  const file = new Blob(ROWS.filter(isCorrected).map(correctionLine), {
    type: "application/jsonl",
  });
  element("a", { href: URL.createObjectURL(file), download: "corrections.jsonl" }).click();
}

function showDownload() {
  const count = Object.keys(corrections).length;
  byId("download").textContent = `Download corrections (${formatCount(count)})`;
  byId("download").disabled = count === 0;
  byId("unsaved").hidden = canSave || count === 0;
}
