// The reviewer's corrections, and the steps that Undo and Redo take. `source` stores them.
//
// A row's correction is { label, chosen, open, evidence }.
// - `label` is what is saved. It has the form of `row.answer`.
// - `chosen` is the label that was picked, or null if only evidence was changed.
// - `open` lists the labels that are left to the model, after a yes or no for just one of several.
// - `evidence` has spans under each key whose evidence was changed: a label's number, or "all".

const NO_LABEL_CHOSEN = -1;

let corrections = {}; // by row number
const undoSteps = [];
const redoSteps = [];

const isCorrected = (row) => row.number in corrections;
const evidenceKey = (label) => label ?? "all";
const namesOf = (labels) => labels.map((number) => LABELS[number]).join(", ");
const union = (...lists) => ascending(new Set(lists.flat()));
const without = (list, unwanted) => list.filter((item) => !unwanted.includes(item));

/** The row's label before any evidence implies more. Until one is chosen, it is the data's. */
function startingLabel(row, correction = corrections[row.number]) {
  const given = row.truth ?? row.answer ?? (DATA.several ? [] : null);
  if (!correction?.chosen) return given;
  if (!DATA.several) return correction.chosen;
  const { chosen, open } = correction;
  return union(without(chosen, open), given.filter((label) => open.includes(label)));
}

/** The label that the row has now, or null if it has none. Evidence for a label implies it. */
function labelOf(row, correction = corrections[row.number]) {
  if (!DATA.several || !correction) return startingLabel(row, correction);
  const marked = Object.entries(correction.evidence).filter(([, spans]) => spans.length > 0);
  const implied = marked.filter(([key]) => key !== "all").map(([key]) => Number(key));
  return union(startingLabel(row, correction), implied);
}

/** The card's evidence for a label. For one that the model did not give, its closest sentence. */
function groupOf(row, label) {
  const group = row.groups.find((candidate) => candidate.label === label);
  const closest = row.closest[label];
  const asides = closest ? [["Closest sentence", { ...closest, words: [] }]] : [];
  return group ?? { label, selected: [], asides, caption: "" };
}

const modelEvidence = (row, label) => groupOf(row, label).selected.map(({ index }) => index);

/** The ticks before any is changed. The model's sentences are evidence for its own answer only. */
function startingEvidence(row, label, correction = corrections[row.number]) {
  const labels = startingLabel(row, correction) ?? [];
  const needed = label === null ? (row.answer ?? []) : [label];
  const applies = DATA.numeric || needed.every((number) => labels.includes(number));
  return applies ? modelEvidence(row, label) : [];
}

function evidenceOf(row, label) {
  const spans = corrections[row.number]?.evidence[evidenceKey(label)];
  return spans ? row.text.sentencesIn(spans) : startingEvidence(row, label);
}

/** A copy of the row's correction to change. `answered` is one of several labels, or null for all. */
function draftOf(row, answered) {
  const isPartial = DATA.several && answered !== null && row.truth === null;
  const { chosen = null, evidence = {}, open = [...LABELS.keys()] } = corrections[row.number] ?? {};
  return {
    chosen: chosen && startingLabel(row),
    open: isPartial ? without(open, [answered]) : [],
    evidence: { ...evidence },
  };
}

function putEvidence(row, draft, label, sentences) {
  const isUnchanged = String(sentences) === String(startingEvidence(row, label, draft));
  if (isUnchanged) delete draft.evidence[evidenceKey(label)];
  else draft.evidence[evidenceKey(label)] = sentences.map((index) => row.text.spans[index]);
}

/** Null takes the chosen label back. `isTyped` makes the keys of one number a single step. */
function setLabel(row, label, isTyped = false) {
  const draft = { ...draftOf(row, row.only), chosen: label };
  if (row.by_label) {
    for (const key of Object.keys(draft.evidence)) {
      if (label && key !== "all" && !label.includes(Number(key))) delete draft.evidence[key];
    }
  } else if ("all" in draft.evidence) {
    const [before, after] = [startingEvidence(row, null), startingEvidence(row, null, draft)];
    // The sentences that the reviewer ticked go with the new label, and the model's do not.
    const carried = union(after, without(evidenceOf(row, null), before));
    if (String(before) !== String(after)) putEvidence(row, draft, null, carried);
  }
  takeStep(row, draft, isTyped);
}

function setHasLabel(row, label, has) {
  setLabel(row, has ? union(labelOf(row), [label]) : without(labelOf(row), [label]));
}

function setEvidence(row, label, index, isEvidence) {
  const draft = draftOf(row, row.only);
  const others = without(evidenceOf(row, label), [index]);
  putEvidence(row, draft, label, isEvidence ? union(others, [index]) : others);
  takeStep(row, draft);
}

/** Saves a draft, or with null removes the row's correction, as a step that can be undone. */
function takeStep(row, draft, isTyped = false) {
  const isEmpty = !draft || (draft.chosen === null && Object.keys(draft.evidence).length === 0);
  const after = isEmpty ? null : { ...draft, label: labelOf(row, draft) };
  const step = { number: row.number, before: corrections[row.number] ?? null, after, isTyped };
  if (JSON.stringify(step.before) === JSON.stringify(after)) return;
  const last = undoSteps.at(-1);
  if (isTyped && last?.isTyped && last.number === row.number) step.before = undoSteps.pop().before;
  undoSteps.push(step);
  redoSteps.length = 0;
  source.save(row.number, after);
}

function retrace(from, to, side) {
  const step = from.pop();
  if (!step) return;
  to.push(step);
  source.save(step.number, step[side]);
  focusCard(drawnRows.findIndex((row) => row.number === step.number));
}

const undo = () => retrace(undoSteps, redoSteps, "before");
const redo = () => retrace(redoSteps, undoSteps, "after");

/** Another tab has changed this row, so this tab's steps would overwrite that. */
function forgetSteps(number) {
  for (const steps of [undoSteps, redoSteps]) {
    steps.splice(0, Infinity, ...steps.filter((step) => step.number !== number));
  }
}

/** Puts a correction into the page, or with null removes it. */
function putCorrection(number, correction) {
  if (correction) corrections[number] = correction;
  else delete corrections[number];
  for (const row of [...drawnRows, openedRow]) {
    if (row?.number === number) row.showCorrection?.();
  }
  byId("undo").disabled = undoSteps.length === 0;
  byId("redo").disabled = redoSteps.length === 0;
}
