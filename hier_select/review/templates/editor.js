// The controls by which a card's label is corrected. Each kind of task has its own.

const MAX_LABEL_BUTTONS = 6;
const MAX_EAGER_OPTIONS = 50;
const MAX_NAMED_LABELS = 3;

function labelOptions() {
  return LABELS.map((name, number) => element("option", { value: number }, name));
}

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

// Each editor returns its `controls`, and `show`, which updates them from the correction.

function buttonsEditor(row) {
  const buttons = LABELS.map((name, number) =>
    button({ onclick: () => setLabel(row, [number]) }, isolated(name)),
  );
  const show = () => {
    const chosen = isCorrected(row) ? labelOf(row)[0] : null;
    buttons.forEach((each, number) => each.setAttribute("aria-pressed", String(number === chosen)));
  };
  return { controls: buttons, show };
}

function selectEditor(row) {
  const prompt = element("option", { value: "" }, "Choose…");
  const select = element("select", { "aria-label": "Correct label" }, prompt);
  const addOptions = () => select.length === 1 && fill(select, prompt, labelOptions());
  if (LABELS.length <= MAX_EAGER_OPTIONS) addOptions();
  else onFirstUse(select, ["focus", "pointerdown"], addOptions);
  select.addEventListener("change", () => {
    if (select.value === "") clearLabel(row);
    else setLabel(row, [Number(select.value)]);
  });
  const show = () => {
    if (isCorrected(row)) addOptions();
    select.value = isCorrected(row) ? labelOf(row)[0] : "";
  };
  return { controls: select, show };
}

function checkboxesEditor(row) {
  const list = element("div", { class: "choices" });
  const boxes = () => [...list.querySelectorAll("input")];
  const save = () =>
    setLabel(
      row,
      boxes().flatMap((box, number) => (box.checked ? [number] : [])),
    );
  const show = () => {
    boxes().forEach((box, number) => (box.checked = labelOf(row).includes(number)));
  };
  const addBoxes = () => {
    const choice = (name) =>
      element("label", {}, element("input", { type: "checkbox", onchange: save }), isolated(name));
    fill(list, LABELS.map(choice));
    show();
  };
  const confirm = button({ onclick: save }, "Confirm these labels");
  if (LABELS.length <= MAX_LABEL_BUTTONS) {
    addBoxes();
    return { controls: [list, confirm], show };
  }
  const drawer = element("div", { class: "drawer", hidden: true }, list, confirm);
  const opener = button({ "aria-expanded": "false" }, "Change labels");
  onFirstUse(opener, ["click"], addBoxes);
  opener.addEventListener("click", () => {
    drawer.hidden = !drawer.hidden;
    opener.setAttribute("aria-expanded", String(!drawer.hidden));
  });
  return { controls: [opener, drawer], show };
}

function numberEditor(row) {
  const input = element("input", { type: "number", step: "any", "aria-label": "Correct value" });
  // Saved at each key, so that a reload straight after typing loses nothing.
  input.addEventListener("input", () => {
    if (Number.isFinite(input.valueAsNumber)) setLabel(row, [input.valueAsNumber]);
    else if (isCorrected(row)) clearLabel(row);
  });
  const show = () => {
    if (document.activeElement !== input) input.value = corrections[row.number]?.label?.[0] ?? "";
  };
  return { controls: input, show };
}

function editorFor(row) {
  if (DATA.numeric) return numberEditor(row);
  if (DATA.several) return checkboxesEditor(row);
  return LABELS.length <= MAX_LABEL_BUTTONS ? buttonsEditor(row) : selectEditor(row);
}

/** Describes this row's line in the download. */
function correctionInWords(row) {
  const label = labelOf(row);
  let names = DATA.numeric ? String(label[0]) : label.map((number) => LABELS[number]).join(", ");
  if (label.length > MAX_NAMED_LABELS) names = counted(label.length, "label");
  const changed = Object.keys(corrections[row.number].evidence);
  const leftOut = PER_LABEL ? changed.filter((key) => !label.includes(Number(key))) : [];
  const leftOutNames = leftOut.map((key) => LABELS[key]).join(", ");
  return [
    ["✎ Corrected: ", isolated(names || "no label")],
    changed.length > leftOut.length && ", with your evidence",
    leftOut.length > 0 && [". Evidence for ", isolated(leftOutNames), " needs that label ticked"],
  ];
}

function editorElement(row) {
  const { controls, show } = editorFor(row);
  const name = DATA.numeric ? "Correct value" : `Correct label${DATA.several ? "s" : ""}`;
  const status = element("span", { class: "status", "aria-live": "polite" });
  const undo = button({ class: "link" }, "Undo");
  const editor = element(
    "div",
    { class: "editor", role: "group", "aria-label": "Correction" },
    element("span", { class: "prompt" }, `${name}:`),
    controls,
    status,
    undo,
  );
  undo.addEventListener("click", () => {
    saveCorrection(row, null);
    editor.querySelector("button, select, input").focus(); // Undo itself is now gone.
  });
  row.showEditor = () => {
    show();
    fill(status, isCorrected(row) && correctionInWords(row));
    undo.hidden = !isCorrected(row);
  };
  return editor;
}

/** Updates a drawn card in place, so that focus and scrolling stay where they are. */
function showCorrection(row) {
  row.showEditor();
  row.article.classList.toggle("corrected", isCorrected(row));
  for (const line of row.article.querySelectorAll(".sentence")) showTick(row, line);
}
