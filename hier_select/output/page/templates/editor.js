// The controls by which a card's label is corrected. Each kind of task has its own.

const MAX_LABEL_BUTTONS = 9; // Each has a digit as its key.
const MAX_OPEN_CHECKBOXES = 6;
const MAX_NAMED_LABELS = 3;

const labelOptions = () => LABELS.map((name, number) => option(number, name));

/** The styles show a control's key, which is not part of its name. */
const keyOf = (number) => ({ "data-key": number < MAX_LABEL_BUTTONS && number + 1 });

/** Calls `prepare` before a control is first used. Long lists on every card would be slow. */
function onFirstUse(control, events, prepare) {
  let prepared = false;
  for (const name of events) {
    control.addEventListener(name, () => {
      if (!prepared) prepare();
      prepared = true;
    });
  }
}

/** The label that the reviewer has given the row, or null. */
const reviewedLabel = (row) => (hasLabelPart(decisions[row.number]) ? labelOf(row) : null);

// Each editor returns its `controls`, and `show`, which updates them from the decision.

/** A button for each of `names`. `pressed` gives the number of the one that is chosen. */
function choiceEditor(names, choose, pressed) {
  const buttons = names.map((name, number) =>
    button({ ...keyOf(number), "aria-label": name, onclick: () => choose(number) }, isolated(name)),
  );
  const show = () => {
    buttons.forEach((each, number) => each.setAttribute("aria-pressed", `${number === pressed()}`));
  };
  return { controls: buttons, show };
}

function buttonsEditor(row) {
  const choose = (number) => setLabel(row, [number]);
  return choiceEditor(LABELS, choose, () => reviewedLabel(row)?.[0]);
}

function yesOrNoEditor(row) {
  const choose = (number) => setHasLabel(row, row.only, number === 0);
  const pressed = () => (isDecided(row) ? Number(!labelOf(row).includes(row.only)) : null);
  return choiceEditor(["Yes", "No"], choose, pressed);
}

/** For many classes: buttons for the likeliest, and a search box for the others. */
function searchEditor(row) {
  const likeliest = likeliestLabels(row);
  const { controls, show } = choiceEditor(
    likeliest.map((label) => LABELS[label]),
    (place) => setLabel(row, [likeliest[place]]),
    () => likeliest.indexOf(reviewedLabel(row)?.[0]),
  );
  const picker = labelPicker("Correct label", (label) => setLabel(row, [label]), {
    confirms: true,
  });
  return { controls: [controls, picker], show };
}

function likeliestLabels(row) {
  const byProbability = (a, b) => probabilityOf(row, b) - probabilityOf(row, a);
  return [...row.probabilities.keys()].sort(byProbability).slice(0, MAX_NAMED_LABELS);
}

const switchLabel = (row, label) => setHasLabel(row, label, !labelOf(row).includes(label));

function checkboxesEditor(row) {
  const list = element("div", { class: "choices" });
  const show = () => {
    const labels = labelOf(row);
    list.querySelectorAll("input").forEach((box, number) => {
      box.checked = labels.includes(number) && !row.unticked?.has(number);
      box.indeterminate = Boolean(row.unticked?.has(number));
      box.parentElement.classList.toggle("yours", authorOf(row, number) === "yours");
    });
  };
  const addBoxes = () => {
    const choice = (name, number) => {
      const onchange = () => switchLabel(row, number);
      const box = element("input", { type: "checkbox", "aria-label": name, onchange });
      return element("label", keyOf(number), box, isolated(name));
    };
    fill(list, LABELS.map(choice));
    show();
  };
  const confirm = button(
    { onclick: () => confirmCard(row) },
    `Confirm these labels${FIELDS.length > 0 ? " and values" : ""}`,
  );
  if (LABELS.length <= MAX_OPEN_CHECKBOXES) {
    addBoxes();
    return { controls: [list, confirm], show };
  }
  const drawer = element("div", { class: "drawer", hidden: true }, list);
  const opener = button({ class: "opener", "aria-expanded": "false" }, "All labels");
  onFirstUse(opener, ["click"], addBoxes);
  opener.addEventListener("click", () => {
    drawer.hidden = !drawer.hidden;
    opener.setAttribute("aria-expanded", String(!drawer.hidden));
  });
  const picker = labelPicker("Switch a label", (label) => switchLabel(row, label));
  return { controls: [picker, opener, confirm, drawer], show };
}

function numberEditor(row) {
  const input = element("input", { type: "number", step: "any", "aria-label": "Correct value" });
  // Saved at each key, so that a reload straight after typing loses nothing.
  input.addEventListener("input", () => {
    setLabel(row, Number.isFinite(input.valueAsNumber) ? [input.valueAsNumber] : null, true);
  });
  const show = () => {
    if (document.activeElement !== input) input.value = decisions[row.number]?.label?.[0] ?? "";
  };
  return { controls: input, show };
}

function editorFor(row) {
  if (DATA.numeric) return numberEditor(row);
  if (LABELS.length === 0) return { controls: "Add a label first.", show: () => {} };
  if (DATA.several) return row.only === null ? checkboxesEditor(row) : yesOrNoEditor(row);
  return LABELS.length <= MAX_LABEL_BUTTONS ? buttonsEditor(row) : searchEditor(row);
}

/** The labels that the reviewer has given a row, and that the model did not. */
const addedLabels = (row) => without(reviewedLabel(row) ?? [], row.answer ?? []);

function labelInWords(row) {
  const { label, answered } = decisions[row.number];
  if (DATA.numeric) return String(label[0]);
  const yesOrNo = (number) => (label.includes(number) ? "" : "not ") + LABELS[number];
  if (row.only !== null) return yesOrNo(row.only);
  if (answered && answered.length < LABELS.length) {
    const isShort = answered.length <= MAX_OPEN_CHECKBOXES;
    const own = isShort ? answered.map(yesOrNo).join(", ") : namesOf(label) || "no label";
    return `${own} (${counted(LABELS.length - answered.length, "label")} not answered)`;
  }
  if (label.length <= MAX_NAMED_LABELS || row.answer === null) return namesOf(label) || "no label";
  const [added, removed] = [addedLabels(row), without(row.answer, label)];
  return [
    counted(label.length, "label"),
    added.length > 0 && `added ${namesOf(added)}`,
    removed.length > 0 && `removed ${namesOf(removed)}`,
  ]
    .filter(Boolean)
    .join("; ");
}

/** Says how many sentences are saved, and names the labels that have none. */
function evidenceInWords(row) {
  const { label, evidence } = decisions[row.number];
  const shown = row.by_label
    ? label.filter((own) => row.only === null || own === row.only)
    : [null];
  const count = union(
    shown.flatMap((own) => row.text.sentencesIn(evidence[evidenceKey(own)] ?? [])),
  );
  const bare = shown.filter((own) => own !== null && evidence[own]?.length === 0);
  const asks = bare.length > 0 && row.text.spans.length > 1;
  return [
    count.length > 0 && `, with ${counted(count.length, "sentence")}`,
    asks && [". No sentence is ticked for ", isolated(namesOf(bare)), "."],
  ];
}

/** Says what is saved for this row, or else whose evidence its ticks are. */
function statusInWords(row) {
  const label = labelOf(row);
  if (row.unticked?.size) {
    const request = [
      "Tick a sentence for ",
      isolated(namesOf([...row.unticked])),
      ", or answer No.",
    ];
    return element("span", { class: "problem" }, request);
  }
  if (row.field || hasOnlyFields()) return null;
  if (!isDecided(row) || !hasLabelPart(decisions[row.number])) {
    const isOther = !row.by_label && !DATA.numeric && label && `${label}` !== `${row.answer}`;
    const names = isOther && namesOf(label);
    const whose = row.model_labelled ? ", which is model-labelled." : ", the data's label.";
    return names ? ["Ticks are evidence for ", isolated(names), whose] : null;
  }
  if (decisions[row.number].label === null) return "✎ Your evidence has no label yet.";
  return ["✎ ", isolated(labelInWords(row)), evidenceInWords(row)];
}

function editorElement(row) {
  const asksValues = row.field || hasOnlyFields();
  const confirm = !row.field && button({ onclick: () => confirmCard(row) }, "Confirm these values");
  const { controls, show } = asksValues ? { controls: confirm, show: () => {} } : editorFor(row);
  let prompt = DATA.numeric ? "Correct value:" : `Correct label${DATA.several ? "s" : ""}:`;
  if (row.only !== null) prompt = "Has it?";
  if (asksValues) prompt = "";
  const status = element("span", { class: "status", "aria-live": "polite" });
  const saved = element("span", { class: "saved" });
  const clear = button({ class: "link", title: "Remove your answer and evidence" }, "Clear");
  clear.addEventListener("click", () => {
    row.unticked = null;
    clearAnswer(row, row.only);
    row.article.focus({ preventScroll: true }); // The button itself is now gone.
  });
  row.showEditor = () => {
    show();
    fill(status, statusInWords(row));
    fill(saved, source.savedNote(row));
    clear.hidden = Boolean(row.field) || (!isDecided(row) && !row.unticked?.size);
  };
  // The status has a line of its own below the controls, so that it never moves them.
  return element(
    "div",
    { class: "editor", role: "group", "aria-label": "Correction" },
    element("div", { class: "controls" }, element("span", { class: "prompt" }, prompt), controls),
    element("div", { class: "outcome" }, status, saved, clear),
  );
}

/** Draws a card again with the same answer, after the labels have changed. */
function redrawCard(row) {
  const hadFocus = row.article.contains(document.activeElement);
  drawCard(row);
  if (hadFocus) row.article.focus({ preventScroll: true });
}
