// The reviewer's decisions, and the steps that Undo and Redo take. `source` stores them.
//
// The rule: a decision holds exactly the labels that were answered, and the ticked sentences that
// were on the card for them. Only this file makes one. It is an `Answer` of review/answers.py:
// - `label` has the form of `row.answer`, or is null if there is only evidence so far.
// - `answered` lists those of several labels that got a yes or a no. With one label it is null.
// - `evidence` has spans under "all" or under a label's number. A label that is taken off the row
//   keeps its spans, for a change of mind.
// - `cells`, if any field was answered, has each one's values as { value, start, end }.

const NO_LABEL_CHOSEN = -1;

let decisions = {}; // by row number
const undoSteps = [];
const redoSteps = [];
let isChangingLabels = false; // Meanwhile the labels' numbers shift, so nothing can be decided.

const evidenceKey = (label) => label ?? "all";
const namesOf = (labels) => labels.map((number) => LABELS[number]).join(", ");
const union = (...lists) => ascending(new Set(lists.flat()));
const without = (list, unwanted) => list.filter((item) => !unwanted.includes(item));
const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

// What a row has now

/** The label in the data, in the form of a decision. */
const givenOf = (row) => row.given ?? (row.truth && { label: row.truth, evidence: {} });

/** Whether a decision answers one of several labels or, with null, anything. */
function answers(decision, label) {
  if (!decision?.label) return false;
  if (!decision.answered) return true;
  return label === null ? decision.answered.length > 0 : decision.answered.includes(label);
}

/** Whose answer the row has for a label. */
function authorOf(row, label) {
  if (answers(decisions[row.number], label)) return "yours";
  if (!answers(givenOf(row), label)) return "model";
  return row.model_labelled ? "llm" : "data";
}

const isCorrected = (row) => row.number in decisions;

/** Whether the reviewer has answered what this card asks. */
function isDecided(row) {
  if (row.field) return cellOf(row, row.field).author === "yours";
  return row.only === null ? isCorrected(row) : authorOf(row, row.only) === "yours";
}

/** Whether a decision says anything about the labels. It may have only cells. */
const hasLabelPart = (decision) =>
  Boolean(
    DATA.several ? decision?.answered.length : decision?.label || decision?.evidence.all?.length,
  );

/** The row's label: the reviewer's, or else the data's, or else the model's. It may be null. */
function labelOf(row) {
  const own = decisions[row.number]?.label;
  if (!DATA.several) return own ?? row.truth ?? row.answer;
  const by = (authors, labels) => (labels ?? []).filter((n) => authors.includes(authorOf(row, n)));
  return union(own ?? [], by(["data", "llm"], row.truth), by(["model"], row.answer));
}

/** The card's evidence for a label. For one that the model did not give, its closest sentence. */
function groupOf(row, label) {
  const group = row.groups.find((candidate) => candidate.label === label);
  const closest = row.closest[label];
  const asides = closest ? [["Closest sentence", { ...closest, words: [] }]] : [];
  return group ?? { label, selected: [], asides, caption: "" };
}

/** The sentence of a group that votes highest for its label. */
function bestSentence({ selected, asides }) {
  const strength = (sentence) => sentence.vote?.[2] ?? 0;
  return [...selected].sort((a, b) => strength(b) - strength(a))[0] ?? asides[0]?.[1];
}

/** The data's own evidence, if the row were to have `labels`. */
function givenSpans(row, label, labels) {
  const given = givenOf(row);
  const applies = label === null ? isSame(labels, given?.label) : given?.label.includes(label);
  return applies ? given.evidence[evidenceKey(label)] : undefined;
}

/** The ticks that a card starts with, if the row has `labels`. None votes against its answer. */
function offeredEvidence(row, label, labels = labelOf(row)) {
  if (label !== null && !labels.includes(label)) return [];
  const spans = givenSpans(row, label, labels);
  if (spans) return row.text.sentencesIn(spans);
  const needed = label === null ? (row.answer ?? []) : [label];
  const isBoth = (number) => labels?.includes(number) && row.answer?.includes(number);
  const applies = DATA.numeric || (needed.length > 0 && needed.every(isBoth));
  const { selected } = groupOf(row, label);
  return applies ? selected.filter(({ against }) => !against).map(({ index }) => index) : [];
}

/** The sentences that are ticked now, for one of several labels or, with null, for the answer. */
function evidenceOf(row, label) {
  if (label !== null && (row.unticked?.has(label) || !labelOf(row).includes(label))) return [];
  const spans = decisions[row.number]?.evidence[evidenceKey(label)];
  return spans ? row.text.sentencesIn(spans) : offeredEvidence(row, label);
}

/** Those of `sentences` that the card shows for a label. A folded label shows only its preview. */
function shownAmong(row, label, sentences) {
  const own = label === null ? ":not([data-label])" : `[data-label="${label}"]`;
  const isShown = (line) =>
    line.matches(".preview") === Boolean(line.closest(".group:not([open])"));
  const lines = [...row.article.querySelectorAll(`:is(.sentence, .preview)[data-index]${own}`)];
  const shown = lines.filter(isShown).map((line) => Number(line.dataset.index));
  return sentences.filter((index) => shown.includes(index));
}

// Making a decision

/** The best comes first, and is the workbook's quote: one found by hand, or the highest vote. */
function spansOf(row, label, sentences) {
  const votes = new Map(
    groupOf(row, label).selected.map(({ index, vote }) => [index, vote?.[2] ?? 0]),
  );
  const strength = (index) => votes.get(index) ?? Number.MAX_VALUE;
  const ranked = [...sentences].sort((a, b) => strength(b) - strength(a));
  return ranked.map((index) => row.text.spans[index]);
}

function draftOf(row) {
  const blank = {
    label: DATA.several ? [] : null,
    evidence: {},
    answered: DATA.several ? [] : null,
  };
  return structuredClone(decisions[row.number] ?? blank);
}

/** Stores the ticks on the card with a new answer. People's evidence in the data stays theirs. */
function keepShown(row, draft, label, labels) {
  if (evidenceKey(label) in draft.evidence) return;
  if (givenSpans(row, label, labels) && !row.model_labelled) return;
  const shown = shownAmong(row, label, offeredEvidence(row, label, labels));
  const isNo = label !== null && !draft.label.includes(label);
  if (shown.length > 0 || !isNo) draft.evidence[evidenceKey(label)] = spansOf(row, label, shown);
}

/** Answers one of several labels. */
function putYesOrNo(row, draft, label, isYes) {
  draft.answered = union(draft.answered, [label]);
  draft.label = isYes ? union(draft.label, [label]) : without(draft.label, [label]);
  if (row.by_label) keepShown(row, draft, label, [label]);
  else keepShown(row, draft, null, union(without(labelOf(row), draft.answered), draft.label));
  row.unticked?.delete(label);
}

/** Answers a field, or with null takes its answer back. */
function putCell(draft, name, values) {
  const cells = Object.entries(draft.cells ?? {}).filter(([other]) => other !== name);
  if (values) cells.push([name, values.map(({ value, start, end }) => ({ value, start, end }))]);
  if (cells.length > 0) draft.cells = Object.fromEntries(cells);
  else delete draft.cells;
}

function setCell(row, name, values) {
  const draft = draftOf(row);
  putCell(draft, name, values);
  takeStep(row, draft);
}

/** Gives a row its one label or value. `isTyped` makes the keys of one number a single step. */
function setLabel(row, label, isTyped = false) {
  if (label === null) return takeStep(row, { ...draftOf(row), label, evidence: {} }, isTyped);
  const [draft, old] = [{ ...draftOf(row), label }, labelOf(row)];
  const { evidence } = draft;
  if (!DATA.numeric && old && !isSame(old, label)) {
    // What was ticked by hand on this card goes with the new label. The rest stays with the old.
    const own = evidenceOf(row, null).filter((index) => row.ticked?.has(index));
    if (evidence.all) evidence[old[0]] = evidence.all;
    evidence.all = evidence[label[0]];
    delete evidence[label[0]];
    if (!evidence.all) delete evidence.all;
    keepShown(row, draft, null, label);
    if (own.length > 0)
      evidence.all = spansOf(row, null, union(own, row.text.sentencesIn(evidence.all ?? [])));
  }
  keepShown(row, draft, null, label);
  takeStep(row, draft, isTyped);
}

/** Answers one of several labels, and no other. */
function setHasLabel(row, label, has) {
  if (has && row.unticked?.has(label)) return row.showDecision(); // It still asks for a sentence.
  const draft = draftOf(row);
  putYesOrNo(row, draft, label, has);
  // A yes to a label that the model missed is a yes to the one sentence that is shown for it.
  const best = has && row.by_label && bestSentence(groupOf(row, label));
  if (best && draft.evidence[label]?.length === 0) {
    draft.evidence[label] = spansOf(row, label, shownAmong(row, label, [best.index]));
  }
  takeStep(row, draft);
  if (has) revealGroup(row, label);
}

/** Answers what the card asks, as it stands. Returns whether it could. */
function confirmCard(row) {
  const [draft, labels] = [draftOf(row), labelOf(row)];
  const asksLabel = !row.field && !hasOnlyFields();
  const hasLabel = labels !== null && (DATA.numeric || LABELS.length > 0);
  if ((asksLabel && !hasLabel) || row.unticked?.size) return false;
  if (asksLabel && DATA.several) {
    const asked = row.only === null ? [...LABELS.keys()] : [row.only];
    for (const label of asked) putYesOrNo(row, draft, label, labels.includes(label));
  } else if (asksLabel) {
    draft.label = labels;
    keepShown(row, draft, null, labels);
  }
  for (const { name } of fieldsOf(row)) {
    const { values, author } = cellOf(row, name);
    if (author === "model" && values) putCell(draft, name, values);
  }
  takeStep(row, draft);
  return true;
}

/** Takes back the answer for one of several labels or, with null, the whole decision. */
function clearAnswer(row, label) {
  if (label === null) return takeStep(row, null);
  const draft = draftOf(row);
  [draft.label, draft.answered] = [without(draft.label, [label]), without(draft.answered, [label])];
  delete draft.evidence[label];
  takeStep(row, draft);
}

/** A tick says that the sentence is evidence for its label, so it answers that label too. */
function setEvidence(row, label, index, isEvidence) {
  const draft = draftOf(row);
  const ticked = evidenceOf(row, label);
  const others = evidenceKey(label) in draft.evidence ? ticked : shownAmong(row, label, ticked);
  const ticks = isEvidence ? union(others, [index]) : without(others, [index]);
  if (label !== null && ticks.length === 0) {
    clearAnswer(row, label);
    // This is neither a yes nor a no. The card asks for one, and `row.unticked` is never stored.
    if (labelOf(row).includes(label)) (row.unticked ??= new Set()).add(label);
    return row.showDecision();
  }
  if (label !== null) putYesOrNo(row, draft, label, true);
  else if (!DATA.several) draft.label = labelOf(row);
  else {
    const labels = labelOf(row);
    const asked = row.only !== null ? [row.only] : labels.length > 0 ? labels : [...LABELS.keys()];
    for (const own of asked) putYesOrNo(row, draft, own, labels.includes(own));
  }
  if (isEvidence) (row.ticked ??= new Set()).add(index);
  draft.evidence[evidenceKey(label)] = spansOf(row, label, ticks);
  takeStep(row, draft);
}

// Steps

/** Saves a draft, or with null removes the row's decision, as a step that can be undone. */
function takeStep(row, draft, isTyped = false) {
  const hasAnswer = hasLabelPart(draft) || draft?.cells;
  const [before, after] = [decisions[row.number] ?? null, hasAnswer ? draft : null];
  if (isChangingLabels || isSame(before, after)) return row.showDecision();
  const step = { number: row.number, only: row.only, field: row.field, before, after, isTyped };
  const last = undoSteps.at(-1);
  if (isTyped && last?.isTyped && last.number === row.number) step.before = undoSteps.pop().before;
  pushStep(step);
  source.save(row.number, after);
}

/** A step is a row's decision `before` and `after`, or has a function that must `apply` those. */
function pushStep(step) {
  undoSteps.push(step);
  redoSteps.length = 0;
  showSteps();
}

function retrace(from, to, side) {
  if (isChangingLabels || from.length === 0) return;
  const step = from.pop();
  to.push(step);
  showSteps();
  if (step.apply) return step.apply(step[side]);
  for (const row of rowsOnPage(step.number)) row.unticked?.clear();
  source.save(step.number, step[side]);
  showRow(step);
}

const undo = () => retrace(undoSteps, redoSteps, "before");
const redo = () => retrace(redoSteps, undoSteps, "after");

/** Brings a row before the reviewer's eyes: its card in the list, or else in the dialog. */
function showRow({ number, only, field }) {
  const isWanted = (row) => row?.number === number && (row.only === null || row.only === only);
  const place = view.layout === "table" ? -1 : drawnRows.findIndex(isWanted);
  if (place < 0) return openCard({ number }, only, field);
  byId("opened").close();
  focusCard(place);
}

/** Another tab has changed this row or, with no number, the labels. Undo would overwrite that. */
function forgetSteps(number) {
  for (const steps of [undoSteps, redoSteps]) {
    const kept = steps.filter((step) => number !== undefined && step.number !== number);
    steps.splice(0, Infinity, ...kept);
  }
  showSteps();
}

function showSteps() {
  byId("undo").disabled = undoSteps.length === 0;
  byId("redo").disabled = redoSteps.length === 0;
}

const rowsOnPage = (number) => [...drawnRows, openedRow].filter((row) => row?.number === number);

/** Puts a decision into the page, or with null removes it. */
function putDecision(number, decision) {
  if (decision) decisions[number] = decision;
  else delete decisions[number];
  for (const row of rowsOnPage(number)) row.showDecision?.();
}
