// The filters. Every change goes through the URL, so the controls and the list always agree.

const form = byId("filters");
const CONTROL_NAMES = ["search", "show", "truth", "answer", "question", "low", "high", "sort"];

const SHORTCUTS = [
  { name: "Confident mistakes", offered: HAS_TRUE_LABELS, wanted: { show: "wrong", sort: "sure" } },
  { name: "Least sure", offered: !DATA.numeric, wanted: { sort: "unsure" } },
  { name: "Largest errors", offered: SORTS.error.offered, wanted: { sort: "error" } },
];

// The control that made the last change. A word typed into it makes one history entry.
let lastChanged = null;

function changeView(wanted, control = null) {
  const address = addressOf(wanted);
  const isStillTyping = control?.tagName === "INPUT" && control === lastChanged;
  lastChanged = control;
  try {
    if (isStillTyping) history.replaceState(null, "", address);
    else if (address !== addressOf(view)) history.pushState(null, "", address);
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
function showView(wanted, typedIn = null) {
  view = wanted;
  for (const name of CONTROL_NAMES) {
    if (form.elements[name] !== typedIn) form.elements[name].value = view[name];
  }
  const address = addressOf(view);
  for (const each of document.querySelectorAll("[data-address]")) {
    each.setAttribute("aria-current", String(each.dataset.address === address));
  }
  fill(byId("chips"), chips());
  byId("clear").hidden = address === addressOf(DEFAULT_VIEW);
  drawList();
}

const option = (value, name) => element("option", { value }, name);

function offeredOptions(choices) {
  const offered = Object.entries(choices).filter(([, choice]) => choice.offered);
  return offered.map(([value, choice]) => option(value, choice.name));
}

function labelFilterOptions() {
  const without = LABELS.map((name, number) => option(`!${number}`, `not ${name}`));
  return [
    option("", "Any"),
    labelOptions(),
    DATA.several && option("none", "No label"),
    element("optgroup", { label: "Without a label" }, without),
  ];
}

function setUpControls() {
  const { show, truth, answer, question, sort } = form.elements;
  const questions = QUESTIONS.map((text, number) => option(number, printable(text)));
  fill(show, offeredOptions(SHOWS));
  fill(sort, offeredOptions(SORTS));
  fill(truth, labelFilterOptions());
  fill(answer, labelFilterOptions());
  fill(question, option("", "Any"), questions);
  truth.parentElement.hidden = !HAS_TRUE_LABELS;
  answer.parentElement.hidden = DATA.numeric;
  question.parentElement.hidden = QUESTIONS.length === 0;
  byId("confidence").hidden = DATA.numeric;

  const shortcuts = SHORTCUTS.filter((shortcut) => shortcut.offered).map(({ name, wanted }) =>
    viewButton(wanted, { onclick: () => changeView(wanted) }, name),
  );
  fill(byId("shortcuts"), shortcuts);

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    changeView({ ...view, [target.name]: target.value }, target);
  });
  form.addEventListener("focusout", () => (lastChanged = null));
  byId("clear").addEventListener("click", () => jumpTo(DEFAULT_VIEW));
  byId("toggle-filters").addEventListener("click", ({ target }) => {
    target.setAttribute("aria-expanded", String(form.classList.toggle("unfolded")));
  });
  addEventListener("popstate", () => {
    lastChanged = null;
    showView(viewInAddress());
    scrollToList();
  });
}
