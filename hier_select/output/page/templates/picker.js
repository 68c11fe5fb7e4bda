// A search box that finds a label by any of its words. Only Enter or a click chooses one.

const MAX_SUGGESTIONS = 30;
let pickerCount = 0;

/** The labels that have every typed word. Those in which the words start a word come first. */
function labelsMatching(typed, labels) {
  const plain = (text) =>
    ` ${fold(text)
      .replace(/[\s_/.,:;()-]+/g, " ")
      .trim()}`;
  const words = plain(typed).trim().split(" ");
  const having = (start) =>
    labels.filter((label) => words.every((word) => plain(LABELS[label]).includes(start + word)));
  const exact = labels.filter((label) => plain(LABELS[label]) === plain(typed));
  return [...new Set([...exact, ...having(" "), ...having("")])];
}

/** `labels` gives those on offer. With `confirms`, Enter goes on to the card once it has chosen. */
function labelPicker(name, choose, { labels = () => [...LABELS.keys()], confirms = false } = {}) {
  const id = `picker-${(pickerCount += 1)}`;
  const list = element("div", { id, role: "listbox", "aria-label": "Labels", hidden: true });
  const input = element("input", {
    type: "text",
    role: "combobox",
    dir: "auto",
    autocomplete: "off",
    placeholder: "Type any word of a label",
    "aria-label": name,
    "aria-controls": id,
    "aria-expanded": "false",
  });
  let [found, active] = [[], 0];
  const show = (isOpen) => {
    found = isOpen ? labelsMatching(input.value, labels()).slice(0, MAX_SUGGESTIONS) : [];
    const line = (label, place) => {
      const attributes = { id: `${id}-${place}`, "aria-selected": String(place === active) };
      const onclick = () => pick(label);
      return element("div", { role: "option", ...attributes, onclick }, isolated(LABELS[label]));
    };
    fill(list, found.map(line), isOpen && found.length === 0 && explanation("No label has that."));
    list.hidden = !isOpen;
    input.setAttribute("aria-expanded", String(isOpen));
    input.setAttribute("aria-activedescendant", found.length > 0 ? `${id}-${active}` : "");
    list.children[active]?.scrollIntoView({ block: "nearest" });
  };
  const close = () => {
    [input.value, active] = ["", 0];
    show(false);
  };
  const pick = (label) => {
    close();
    choose(label);
  };
  input.addEventListener("input", (event) => {
    event.stopPropagation();
    active = 0;
    show(true);
  });
  input.addEventListener("click", () => show(true));
  input.addEventListener("blur", close);
  list.addEventListener("mousedown", (event) => event.preventDefault()); // The box keeps the focus.
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || !(step || event.key === "Enter")) return;
    event.preventDefault();
    const isChoice = !step && found.length > 0;
    if (!isChoice || !confirms) event.stopPropagation();
    if (isChoice) pick(found[active]);
    else if (step) {
      active = found.length > 0 ? (active + step + found.length) % found.length : 0;
      show(true);
    }
  });
  return element("span", { class: "picker" }, input, list);
}
