// The panel in which labels are added, renamed and described, and the task is chosen.

/** A label that is added later is not answered by the decisions made before it. */
function leaveOpen(added) {
  const steps = [...undoSteps, ...redoSteps].flatMap(({ before, after }) => [before, after]);
  for (const correction of [...Object.values(corrections), ...steps]) {
    if (correction) correction.open = union(correction.open, added);
  }
}

function editLabel(label) {
  return attempt(byId("label-problem"), async () => {
    await ask("label", label);
    await updateState();
  });
}

function labelFields(number) {
  const field = (attributes) => element("input", { type: "text", dir: "auto", ...attributes });
  const name = field({ "aria-label": `Name of label ${number + 1}` });
  const description = field({
    "aria-label": `Description of label ${number + 1}`,
    placeholder: "Describe it",
  });
  const onchange = () => editLabel({ number, name: name.value, description: description.value });
  return element("div", { onchange }, name, description);
}

function showLabels(labels) {
  const lines = byId("labels").children;
  labels.forEach(({ name, description }, number) => {
    if (!lines[number]) byId("labels").append(labelFields(number));
    if (lines[number].contains(document.activeElement)) return; // It is being edited.
    [lines[number].firstChild.value, lines[number].lastChild.value] = [name, description];
  });
  const names = labels.map(({ name }) => name);
  if (JSON.stringify(names) === JSON.stringify(LABELS)) return;
  if (DATA.several) leaveOpen([...names.keys()].slice(LABELS.length));
  LABELS.splice(0, Infinity, ...names);
  fillLabelFilters();
  if (view.layout === "table") drawList(placeInList());
  else drawnRows.forEach(redrawEditor);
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
