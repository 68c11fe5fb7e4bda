// The panel in which labels are added, renamed, described, merged and deleted, and that of fields.

let storedLabels = []; // Those in use, each with the `number` by which the server knows it.

function editLabel(request) {
  return attempt(byId("label-problem"), async () => {
    await ask("label", request);
    await updateState();
  });
}

/** Removes or restores a label. If that fails, the steps no longer lead back, and are dropped. */
async function shiftLabels(request) {
  isChangingLabels = true;
  await untilSaved();
  const isDone = await editLabel(request);
  isChangingLabels = false;
  if (!isDone) forgetSteps();
  if (awaitsModel) awaitsModel.step = undoSteps.at(-1);
  return isDone;
}

async function takeLabelStep(after, before) {
  if (isChangingLabels || !(await shiftLabels(after))) return;
  pushStep({ before, after, apply: shiftLabels });
  if (awaitsModel) awaitsModel.step = undoSteps.at(-1);
  byId("undo").focus();
}

function removeLabel(number, into) {
  return takeLabelStep({ number, remove: true, into }, { number, restore: true });
}

function labelMenu(number) {
  const others = () => [...LABELS.keys()].filter((place) => storedLabels[place].number !== number);
  const merge = (place) => removeLabel(number, storedLabels[place].number);
  const picker = labelPicker("Merge into", merge, { labels: others });
  picker.firstChild.placeholder = "Merge into…";
  const remove = button({ onclick: () => removeLabel(number, null) }, "Delete");
  return element("div", { class: "menu line" }, picker, remove);
}

/** Each field sends only itself, so that it cannot undo what another tab did to the other. */
function labelFields({ number }, place) {
  const field = (key, name, placeholder) =>
    element("input", {
      type: "text",
      dir: "auto",
      name: key,
      placeholder,
      "aria-label": `${name} of label ${place + 1}`,
      onchange: ({ target }) => editLabel({ number, [key]: target.value }),
    });
  const name = `Merge or delete label ${place + 1}`;
  const more = button(
    { "aria-label": name, title: "Merge or delete", "aria-expanded": "false" },
    "⋯",
  );
  const fields = [field("name", "Name"), field("description", "Description", "Describe it")];
  const line = element("div", {}, fields, more);
  more.addEventListener("click", () => {
    const menu = line.querySelector(".menu");
    if (menu) menu.remove();
    else line.append(labelMenu(number));
    more.setAttribute("aria-expanded", String(!menu));
  });
  return line;
}

function removedLine({ number, name, into, into_name: target }) {
  const restore = () => takeLabelStep({ number, restore: true }, { number, remove: true, into });
  return explanation(
    ["“", isolated(name), "”"],
    into === null ? " is deleted. " : [" is merged into “", isolated(target), "”. "],
    button({ class: "link", "aria-label": `Restore ${name}`, onclick: restore }, "Restore"),
  );
}

/** A label was removed or restored, so whatever the page has under a label's number is dropped. */
function startOver(removed) {
  DATA.removed = removed;
  decisions = {};
  for (const [number, { revision }] of stored) stored.set(number, { revision, isShifted: true });
  if (!isChangingLabels) forgetSteps();
  awaitsModel = { step: undoSteps.at(-1) };
  const about = view.about && LABELS.length > 0 ? "0" : "";
  changeView({ ...view, label: "", truth: "", answer: "", about });
}

function showLabels({ labels, removed }) {
  const [box, numbers] = [byId("labels"), removed.map(({ number }) => number)];
  const isShifted = !isSame(numbers, DATA.removed);
  if (isShifted) box.replaceChildren();
  storedLabels = labels;
  labels.forEach((label, place) => {
    if (!box.children[place]) box.append(labelFields(label, place));
    for (const field of box.children[place].querySelectorAll("input[name]")) {
      if (field !== document.activeElement) field.value = label[field.name];
    }
  });
  if (byId("removed").dataset.shown !== JSON.stringify(removed)) {
    byId("removed").dataset.shown = JSON.stringify(removed);
    fill(byId("removed"), removed.map(removedLine));
  }
  const names = labels.map(({ name }) => name);
  if (isSame(names, LABELS) && !isShifted) return;
  LABELS.splice(0, Infinity, ...names);
  fillLabelFilters();
  if (isShifted) startOver(numbers);
  else if (view.layout === "table") drawList(placeInList());
  else drawnRows.forEach(redrawCard);
}

function setUpLabels() {
  const [form, task] = [byId("new-label"), byId("task")];
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const field = form.elements.label;
    const name = field.value;
    field.value = ""; // The next name can be typed at once.
    if (!(await editLabel({ name })) && !field.value) field.value = name;
  });
  task.value = DATA.task;
  task.addEventListener("change", async () => {
    const isChanged = await attempt(byId("label-problem"), () => ask("task", { name: task.value }));
    if (isChanged) location.reload();
    else task.value = DATA.task;
  });
}

function fieldLine({ name, type, several }) {
  const onclick = () => editField({ name, remove: true });
  const title = "Your answers for it are kept, and come back if you add it again";
  return explanation(
    element("b", {}, isolated(printable(name))),
    ` ${type}${several ? ", several" : ""} `,
    button({ class: "link", title, "aria-label": `Remove ${printable(name)}`, onclick }, "Remove"),
  );
}

function editField(request) {
  return attempt(byId("field-problem"), () => ask("field", request).then(updateState));
}

function showFields(fields) {
  if (isSame(fields, FIELDS)) return;
  FIELDS.splice(0, Infinity, ...fields);
  fill(byId("field-list"), FIELDS.map(fieldLine));
  awaitsModel = { step: undoSteps.at(-1) };
  drawList(placeInList());
}

function setUpFields() {
  const form = byId("new-field");
  const { field, type, question, pattern, several } = form.elements;
  fill(byId("field-list"), FIELDS.map(fieldLine));
  form.closest(".panel").hidden = QUESTIONS.length > 0;
  type.addEventListener("change", () => (pattern.hidden = type.value !== "pattern"));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const request = {
      name: field.value,
      type: type.value,
      question: question.value,
      several: several.checked,
    };
    if (!(await editField({ ...request, pattern: pattern.hidden ? null : pattern.value }))) return;
    form.reset();
    pattern.hidden = true;
    field.focus();
  });
}
