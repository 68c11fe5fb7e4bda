// The controls by which a card's label is corrected. Each kind of task has its own.

const MAX_LABEL_BUTTONS = 9; // Each has a digit as its key.
const MAX_OPEN_CHECKBOXES = 6;
const MAX_EAGER_OPTIONS = 50;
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
const reviewedLabel = (row) => (isCorrected(row) ? labelOf(row) : null);

// Each editor returns its `controls`, and `show`, which updates them from the correction.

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
  const pressed = () =>
    authorOf(row, row.only) === "yours" ? Number(!labelOf(row).includes(row.only)) : null;
  return choiceEditor(["Yes", "No"], choose, pressed);
}

function selectEditor(row) {
  const prompt = option("", "Choose…");
  const select = element("select", { "aria-label": "Correct label" }, prompt);
  const addOptions = () => select.length === 1 && fill(select, prompt, labelOptions());
  if (LABELS.length <= MAX_EAGER_OPTIONS) addOptions();
  else onFirstUse(select, ["focus", "pointerdown"], addOptions);
  select.addEventListener("change", () => {
    setLabel(row, select.value === "" ? null : [Number(select.value)], true);
  });
  const show = () => {
    if (isCorrected(row)) addOptions();
    select.value = reviewedLabel(row)?.[0] ?? "";
  };
  // The likeliest labels get buttons too, since a long menu is slow to use.
  const likeliest = likeliestLabels(row);
  const buttons = choiceEditor(
    likeliest.map((label) => LABELS[label]),
    (place) => setLabel(row, [likeliest[place]]),
    () => likeliest.indexOf(reviewedLabel(row)?.[0]),
  );
  return { controls: [buttons.controls, select], show: () => [show(), buttons.show()] };
}

function likeliestLabels(row) {
  const byProbability = (a, b) => probabilityOf(row, b) - probabilityOf(row, a);
  return [...row.probabilities.keys()].sort(byProbability).slice(0, MAX_NAMED_LABELS);
}

function checkboxesEditor(row) {
  const list = element("div", { class: "choices" });
  const show = () => {
    const labels = labelOf(row);
    list.querySelectorAll("input").forEach((box, number) => (box.checked = labels.includes(number)));
  };
  const addBoxes = () => {
    const choice = (name, number) => {
      const onchange = ({ target }) => setHasLabel(row, number, target.checked);
      const box = element("input", { type: "checkbox", "aria-label": name, onchange });
      return element("label", keyOf(number), box, isolated(name));
    };
    fill(list, LABELS.map(choice));
    show();
  };
  const confirm = button({ onclick: () => setLabel(row, labelOf(row)) }, "Confirm these labels");
  if (LABELS.length <= MAX_OPEN_CHECKBOXES) {
    addBoxes();
    return { controls: [list, confirm], show };
  }
  const drawer = element("div", { class: "drawer", hidden: true }, list);
  const opener = button({ class: "opener", "aria-expanded": "false" }, "Change labels");
  onFirstUse(opener, ["click"], addBoxes);
  opener.addEventListener("click", () => {
    drawer.hidden = !drawer.hidden;
    opener.setAttribute("aria-expanded", String(!drawer.hidden));
  });
  return { controls: [opener, confirm, drawer], show };
}

function numberEditor(row) {
  const input = element("input", { type: "number", step: "any", "aria-label": "Correct value" });
  // Saved at each key, so that a reload straight after typing loses nothing.
  input.addEventListener("input", () => {
    setLabel(row, Number.isFinite(input.valueAsNumber) ? [input.valueAsNumber] : null, true);
  });
  const show = () => {
    if (document.activeElement !== input) input.value = corrections[row.number]?.chosen?.[0] ?? "";
  };
  return { controls: input, show };
}

function editorFor(row) {
  if (DATA.numeric) return numberEditor(row);
  if (LABELS.length === 0) return { controls: "Add a label first.", show: () => {} };
  if (DATA.several) return row.only === null ? checkboxesEditor(row) : yesOrNoEditor(row);
  return LABELS.length <= MAX_LABEL_BUTTONS ? buttonsEditor(row) : selectEditor(row);
}

/** The labels that the reviewer has given a row, and that the model did not. */
const addedLabels = (row) => without(reviewedLabel(row) ?? [], row.answer ?? []);

function labelInWords(row) {
  const label = labelOf(row);
  if (DATA.numeric) return String(label[0]);
  if (row.only !== null) return `${label.includes(row.only) ? "" : "not "}${LABELS[row.only]}`;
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

/** Says what is saved for this row, or else whose evidence its ticks are. */
function statusInWords(row) {
  const label = labelOf(row);
  if (!isCorrected(row) || (row.only !== null && authorOf(row, row.only) !== "yours")) {
    const isOther = !row.by_label && !DATA.numeric && label && `${label}` !== `${row.answer}`;
    const names = isOther && namesOf(label);
    return names ? ["Ticks are evidence for ", isolated(names), ", the data's label."] : null;
  }
  if (label === null) return "✎ Your evidence has no label yet.";
  const hasEvidence = Object.keys(corrections[row.number].evidence).length > 0;
  return ["✎ ", isolated(labelInWords(row)), hasEvidence && ", with your evidence"];
}

function editorElement(row) {
  const { controls, show } = editorFor(row);
  let prompt = DATA.numeric ? "Correct value:" : `Correct label${DATA.several ? "s" : ""}:`;
  if (row.only !== null) prompt = "Has it?";
  const status = element("span", { class: "status", "aria-live": "polite" });
  const saved = element("span", { class: "saved" });
  const clear = button({ class: "link", title: "Remove your answer and evidence" }, "Clear");
  clear.addEventListener("click", () => {
    takeStep(row, null);
    row.article.focus({ preventScroll: true }); // The button itself is now gone.
  });
  row.showEditor = () => {
    show();
    fill(status, statusInWords(row));
    fill(saved, source.savedNote(row));
    clear.hidden = !isCorrected(row) || row.only !== null;
  };
  // The status has a line of its own below the controls, so that it never moves them.
  return element(
    "div",
    { class: "editor", role: "group", "aria-label": "Correction" },
    element("div", { class: "controls" }, element("span", { class: "prompt" }, prompt), controls),
    element("div", { class: "outcome" }, status, saved, clear),
  );
}

/** Draws a card's controls again, after the labels have changed. */
function redrawEditor(row) {
  const [old, hadFocus] = [row.editor, row.editor.contains(document.activeElement)];
  row.editor = editorElement(row);
  old.replaceWith(row.editor);
  row.showCorrection();
  if (hadFocus) row.article.focus({ preventScroll: true });
}
