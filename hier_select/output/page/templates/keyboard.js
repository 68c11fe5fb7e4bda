// Keys and focus. The single keys never act in a field, so they do not intercept typing.

async function focusCard(place) {
  if (view.layout === "table" || place < 0) return;
  if (place === drawnRows.length && waitingRows.length > 0) drawWaiting();
  else if (place === drawnRows.length && (leftCount > 0 || fetching)) {
    document.activeElement.blur(); // A key pressed meanwhile must not label the last card again.
    await drawMoreRows();
    if (document.activeElement !== document.body) return; // The reviewer has gone elsewhere.
  }
  const article = drawnRows[place]?.article;
  article?.focus({ preventScroll: true });
  article?.scrollIntoView({ block: "nearest" });
}

/** The place of the first card that the filters do not cover. */
function firstCardInView() {
  const sliver = 24; // pixels; a card that shows no more than this has been scrolled past
  const edge = form.getBoundingClientRect().bottom + sliver;
  return drawnRows.findIndex((row) => row.article?.getBoundingClientRect().bottom > edge);
}

function focusNeighbouringTick(row, tick, step) {
  const ticks = [...row.article.querySelectorAll(".tick input:enabled")].filter(
    (each) => !each.closest("details:not([open])"),
  );
  (ticks[ticks.indexOf(tick) + step] ?? tick).focus();
}

function focusEditor(row) {
  (row.editor.querySelector("input") ?? row.editor.querySelector("button"))?.focus();
}

/** Returns whether the key meant something. `moveOn` goes to the next card. */
function onKeyInCard(row, { key, target, repeat }, moveOn) {
  const isDigit = /^[1-9]$/.test(key);
  const keyed = isDigit && row.editor.querySelector(`button[data-key="${key}"]`);
  const isTick = target.matches(".tick input");
  if (key === "Enter" && !target.matches("button, summary, [aria-label='Evidence for']")) {
    if (!repeat && confirmCard(row)) moveOn();
  } else if (target.matches("select, input:not([type=checkbox])")) {
    if (key !== "Escape") return false;
    row.article.focus({ preventScroll: true });
  } else if (key === "ArrowDown" && isTick) focusNeighbouringTick(row, target, 1);
  else if (key === "ArrowUp" && isTick) focusNeighbouringTick(row, target, -1);
  else if (key === "e") focusNeighbouringTick(row, row.article, 1);
  else if (key === "l") focusEditor(row);
  else if (key === "c") toggleContext(row);
  else if (key === "Escape" && row.context && row !== openedRow) closeContext(row);
  else if (DATA.numeric && /^[\d.-]$/.test(key)) {
    row.editor.querySelector("input").select();
    focusEditor(row);
    return false; // The key is typed into the field.
  } else if (repeat)
    return false; // A key that is held down must not label card after card.
  else if (keyed) {
    keyed.click();
    if (source.movesOn && !row.unticked?.size) moveOn();
  } else if (isDigit && DATA.several && row.only === null && key <= LABELS.length) {
    switchLabel(row, key - 1);
  } else return false;
  return true;
}

/** The keys that work anywhere. `place` is that of the focused card, or -1. */
function onKeyInPage({ key }, place) {
  if (key === "j") focusCard(place < 0 ? firstCardInView() : place + 1);
  else if (key === "k") focusCard(place < 0 ? firstCardInView() : place - 1);
  else if (key === "/") form.elements.search.focus();
  else if (key === "u") undo();
  else if (key === "U") redo();
  else return false;
  return true;
}

function onKey(event) {
  const { target } = event;
  const isInField = target.matches("select, textarea, input:not([type=checkbox])");
  if (event.altKey || event.isComposing) return;
  if (event.ctrlKey || event.metaKey) {
    if (event.key.toLowerCase() !== "z" || isInField) return;
    event.preventDefault();
    return event.shiftKey ? redo() : undo();
  }
  const place = drawnRows.findIndex((row) => row.article?.contains(target));
  const isOpened = byId("opened").contains(target) && byId("opened").open;
  const row = isOpened ? openedRow : drawnRows[place];
  const moveOn = () => (isOpened ? byId("opened").close() : focusCard(place + 1));
  const isHandled = row && onKeyInCard(row, event, moveOn);
  if (isHandled || (!isInField && onKeyInPage(event, place))) event.preventDefault();
}

/** The filters stay in view while the list scrolls. Tab leads from them to the card in view. */
function onKeyInFilters(event) {
  if (event.key === "Enter" && event.target.name === "search") return focusCard(0);
  const usable = [...form.querySelectorAll("button, input, select")].filter(
    (control) => !control.disabled && control.offsetParent !== null,
  );
  const following = usable.filter(
    (control) => event.target.compareDocumentPosition(control) & Node.DOCUMENT_POSITION_FOLLOWING,
  );
  if (event.key !== "Tab" || event.shiftKey || following.length > 0) return;
  const isScrolled = byId("legend").getBoundingClientRect().top < form.offsetHeight;
  if (!isScrolled || view.layout === "table") return;
  drawnRows[firstCardInView()]?.article.focus({ preventScroll: true });
  event.preventDefault();
}

function setUpKeyboard() {
  document.addEventListener("keydown", onKey);
  form.addEventListener("keydown", onKeyInFilters);
  byId("skip").addEventListener("click", () => focusCard(0));
  byId("more").addEventListener("click", () =>
    view.layout === "table" ? drawMoreRows() : focusCard(drawnRows.length),
  );

  // The styles use this height to keep the focused element clear of the filters.
  const noteHeight = () => document.body.style.setProperty("--filters", `${form.offsetHeight}px`);
  new ResizeObserver(noteHeight).observe(form);
}
