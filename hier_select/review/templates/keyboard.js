// Keys and focus. The single keys act only within the list, so they never intercept typing.

function focusCard(place) {
  if (place === drawnRows.length) drawMoreCards();
  const article = drawnRows[place]?.article;
  article?.focus({ preventScroll: true });
  article?.scrollIntoView({ block: "nearest" });
}

function focusNeighbouringTick(row, tick, step) {
  const ticks = [...row.article.querySelectorAll(".tick input")].filter(
    (each) => !each.closest("details:not([open])"),
  );
  ticks[ticks.indexOf(tick) + step]?.focus();
}

function onKeyInList(event) {
  const { key, target } = event;
  const place = drawnRows.findIndex((row) => row.article.contains(target));
  const row = drawnRows[place];
  const isTyping = target.matches("select, input[type=number]");
  if (!row || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;

  const hasOneLabel = !DATA.numeric && !DATA.several;
  const isTick = target.matches(".tick input");
  if (key === "j") focusCard(place + 1);
  else if (key === "k") focusCard(place - 1);
  else if (key === "ArrowDown" && isTick) focusNeighbouringTick(row, target, 1);
  else if (key === "ArrowUp" && isTick) focusNeighbouringTick(row, target, -1);
  else if (key === "Escape" && row.context) closeContext(row);
  else if (hasOneLabel && /^[1-9]$/.test(key) && key <= LABELS.length) setLabel(row, [key - 1]);
  else return;
  event.preventDefault();
}

/** The filters stay in view while the list scrolls. Tab leads from them to the card in view. */
function onKeyInFilters(event) {
  const usable = [...form.querySelectorAll("button, input, select")].filter(
    (control) => !control.disabled && control.offsetParent !== null,
  );
  const following = usable.filter(
    (control) => event.target.compareDocumentPosition(control) & Node.DOCUMENT_POSITION_FOLLOWING,
  );
  if (event.key !== "Tab" || event.shiftKey || following.length > 0) return;

  const sliver = 24; // pixels; a card that shows no more than this has been scrolled past
  const edge = form.getBoundingClientRect().bottom + sliver;
  const isBelowFilters = (part) => part.getBoundingClientRect().bottom > edge;
  if (isBelowFilters(byId("legend"))) return; // The list has not been scrolled.
  drawnRows.find((row) => isBelowFilters(row.article))?.article.focus({ preventScroll: true });
  event.preventDefault();
}

function setUpKeyboard() {
  byId("cards").addEventListener("keydown", onKeyInList);
  form.addEventListener("keydown", onKeyInFilters);
  byId("skip").addEventListener("click", () => focusCard(0));
  byId("more").addEventListener("click", () => focusCard(drawnRows.length));

  // The styles use this height to keep the focused element clear of the filters.
  const noteHeight = () => document.body.style.setProperty("--filters", `${form.offsetHeight}px`);
  new ResizeObserver(noteHeight).observe(form);
}
