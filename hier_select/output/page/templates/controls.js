// The filters. Every change goes through the URL, so the controls and the list always agree.

const form = byId("filters");
const CONTROL_NAMES = "search about show label truth answer question low high sort".split(" ");

// The control that made the last change. A word typed into it makes one history entry.
let lastChanged = null;

function changeView(wanted, control = null) {
  const address = addressOf(wanted);
  const isStillTyping = control?.tagName === "INPUT" && control === lastChanged;
  lastChanged = control;
  try {
    if (isStillTyping) history.replaceState(null, "", address);
    else if (address !== addressOf(view)) {
      history.replaceState(placeInList(), ""); // Back returns to this place.
      history.pushState(null, "", address);
    }
  } catch {
    // Some viewers forbid changing the address. The filters work without it.
  }
  showView({ ...DEFAULT_VIEW, ...wanted }, control);
  scrollToList();
}

/** Replaces the view from a button outside the filters, and moves the focus to the list. */
function jumpTo(wanted) {
  changeView(wanted);
  byId("count").focus();
}

/** A button that shows exactly this view. It is marked while that view is shown. */
function viewButton(wanted, attributes, ...children) {
  const own = { "data-address": addressOf(wanted), onclick: () => jumpTo(wanted) };
  return button({ ...own, ...attributes }, children);
}

/** A new list starts at its top, however far down the old one had been read. */
function scrollToList() {
  const top = document.querySelector("main").getBoundingClientRect().top;
  if (top < 0 || top > innerHeight / 2) scrollBy(0, top);
}

/** Buttons for the filters that have no control of their own. */
function chips() {
  const names = {
    band: () => `${DATA.numeric ? "Answer" : "Confidence"} ${BANDS[view.band].name}`,
    phrase: () => `Phrase “${printable(phraseOf(view.phrase).text)}”`,
    text: () => "One text",
  };
  return Object.keys(names)
    .filter((key) => view[key])
    .map((key) => {
      const name = names[key]();
      const onclick = () => jumpTo({ ...view, [key]: "" });
      return button({ class: "chip", "aria-label": `Remove filter: ${name}`, onclick }, name, " ×");
    });
}

/** `typedIn` keeps its value, which may be an incomplete number. */
function showView(wanted, typedIn = null, place = null) {
  view = wanted;
  for (const name of CONTROL_NAMES) {
    if (form.elements[name] !== typedIn) form.elements[name].value = view[name];
  }
  const address = addressOf({ ...view, layout: "", about: "" });
  for (const each of document.querySelectorAll("[data-address]")) {
    each.setAttribute("aria-current", String(each.dataset.address === address));
  }
  for (const each of byId("layouts").children) {
    each.setAttribute("aria-current", String(each.dataset.layout === view.layout));
  }
  form.elements.about.parentElement.hidden = !view.about;
  fill(byId("chips"), chips());
  byId("clear").hidden = address === addressOf(DEFAULT_VIEW);
  drawList(place);
}

/** The list starts with the first label or question, and the other layouts do not keep that. */
function changeLayout(layout) {
  const key = QUESTIONS.length > 0 ? "question" : DATA.several ? "about" : "label";
  let value = view.layout === "list" ? "" : view[key];
  if (layout === "list") value = view[key] || (IS_VALID[key]("0") ? "0" : "");
  const wanted = { ...view, ...source.layoutViews[layout], layout, [key]: value };
  // Every document is listed, the likeliest first, so that near misses follow what was found.
  if (wanted.about) Object.assign(wanted, { label: "", sort: HAS_SCORES ? "sure" : "" });
  if (wanted.about && !view.about) wanted.about = String(labelsInView()[0] ?? 0);
  changeView(wanted);
}

function layoutButtons() {
  const list = QUESTIONS.length > 0 ? "One question" : DATA.numeric ? "List" : "One label";
  return Object.entries({ "": "Cards", table: "Table", list }).map(([layout, name]) =>
    button({ "data-layout": layout, onclick: () => changeLayout(layout) }, name),
  );
}

/** A shortcut sets what is shown and its order. The search and the other filters stay. */
function shortcutButton({ name, wanted }) {
  const onclick = () => changeView({ ...view, show: "", sort: "", ...wanted });
  return viewButton(wanted, { onclick }, name);
}

function fillLabelFilters() {
  fill(form.elements.about, labelOptions());
  form.elements.about.value = view.about;
  for (const name of ["label", "truth", "answer"]) {
    fill(form.elements[name], labelFilterOptions());
    form.elements[name].value = view[name];
  }
}

function offeredOptions(choices) {
  const offered = Object.entries(choices).filter(([, choice]) => choice.offered);
  return offered.map(([value, choice]) => option(value, choice.name));
}

function labelFilterOptions() {
  const excluded = LABELS.map((name, number) => option(`!${number}`, `not ${name}`));
  return [
    option("", "Any"),
    labelOptions(),
    DATA.several && option("none", "No label"),
    element("optgroup", { label: "Without a label" }, excluded),
  ];
}

function setUpControls() {
  const { show, label, truth, answer, question, sort } = form.elements;
  const questions = QUESTIONS.map((text, number) => option(number, printable(text)));
  fill(show, offeredOptions(SHOWS));
  fill(sort, offeredOptions(SORTS));
  fillLabelFilters();
  fill(question, option("", "Any"), questions);
  truth.parentElement.hidden = !HAS_TRUE_LABELS;
  label.parentElement.hidden = answer.parentElement.hidden = DATA.numeric;
  question.parentElement.hidden = QUESTIONS.length === 0;
  byId("confidence").hidden = !HAS_SCORES;

  fill(byId("shortcuts"), SHORTCUTS.filter(({ offered }) => offered).map(shortcutButton));
  fill(byId("layouts"), layoutButtons());

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    changeView({ ...view, [target.name]: target.value }, target);
  });
  form.addEventListener("focusout", () => (lastChanged = null));
  byId("clear").addEventListener("click", () => jumpTo({ layout: view.layout, about: view.about }));
  byId("undo").addEventListener("click", undo);
  byId("redo").addEventListener("click", redo);
  byId("close").addEventListener("click", () => byId("opened").close());
  byId("toggle-filters").addEventListener("click", ({ target }) => {
    target.setAttribute("aria-expanded", String(form.classList.toggle("unfolded")));
  });
  addEventListener("popstate", ({ state }) => {
    lastChanged = null;
    showView(viewInAddress(), null, state);
    if (!state) scrollToList();
  });
}
