// The list of rows. A screenful is drawn at once, and the rest of the page in the next frames.

const LINES_AT_ONCE = 24; // of sentences or folded labels

let drawnRows = [];
let waitingRows = [];
let leftCount = 0;
let listVersion = 0; // It rises with each new list, so that rows for an older one are dropped.
let fetching = null;
let nextBatch = null;

function showBusy() {
  const isBusy = waitingRows.length > 0 || fetching !== null;
  byId("cards").setAttribute("aria-busy", String(isBusy));
  byId("more").hidden = isBusy || leftCount === 0;
  byId("more").textContent = `Show more (${formatCount(leftCount)} left)`;
}

function drawWaiting(mostLines = LINES_AT_ONCE) {
  clearTimeout(nextBatch);
  let lines = 0;
  while (waitingRows.length > 0 && lines < mostLines) {
    const row = waitingRows.shift();
    row.article ??= element("article");
    startCard(row, view.layout === "list" ? (labelsInView()[0] ?? null) : null);
    row.article.hidden = false;
    byId("cards").append(row.article);
    drawnRows.push(row);
    lines += row.article.querySelectorAll(".sentence, .group").length;
  }
  showBusy();
  if (waitingRows.length > 0) afterPainting(() => drawWaiting());
}

/** Lets the browser show what is drawn, and handle input, before more work. */
function afterPainting(work) {
  requestAnimationFrame(() => {
    clearTimeout(nextBatch);
    nextBatch = setTimeout(work, 10);
  });
}

function showCount({ matching, total, unread }) {
  const noun = QUESTIONS.length > 0 ? "answer" : "document";
  const waiting = unread ? `. The model has not read ${formatCount(unread)} yet` : "";
  byId("count").textContent = `${formatCount(matching)} of ${counted(total, noun)}${waiting}`;
}

/** A decision can change which rows match. Their count follows, and the cards stay. */
async function recount() {
  if (!view.show && !view.label) return;
  const version = listVersion;
  const counts = await source.count();
  if (counts && version === listVersion) showCount(counts);
}

async function fetchRows(size) {
  const version = listVersion;
  const page = await source.rows(
    [...drawnRows, ...waitingRows],
    size,
    () => version === listVersion,
  );
  if (version !== listVersion) return;
  fetching = null;
  if (page) {
    const isFirst = drawnRows.length === 0;
    if (isFirst) showCount(page);
    byId("nothing").hidden = !isFirst || page.rows.length > 0;
    leftCount = page.left;
    if (view.layout === "table") addToTable(page.rows);
    else waitingRows.push(...page.rows);
  }
  drawWaiting();
}

function drawMoreRows(size = source.pageSize()) {
  fetching ??= fetchRows(size);
  showBusy();
  return fetching;
}

function removeCards(rows) {
  for (const row of rows) {
    row.showDecision = null;
    if (!row.article) continue;
    row.article.hidden = true;
    row.article.replaceChildren();
    if (!DATA.cards) row.article.remove(); // Only a file's cards keep their elements.
  }
}

/** `place` is where the reader was in this list before, as `placeInList` gave it. */
async function drawList(place = null) {
  listVersion += 1;
  removeCards(drawnRows);
  [drawnRows, waitingRows, leftCount, fetching] = [[], [], 0, null];
  clearTable();
  document.body.dataset.layout = view.layout;
  const version = listVersion;
  await drawMoreRows(Math.max(source.pageSize(), place?.count ?? 0));
  if (!place || version !== listVersion) return;
  drawWaiting(Infinity);
  scrollTo(0, place.offset);
}

const placeInList = () => ({ count: drawnRows.length, offset: scrollY });

/** Warns that corrections are not stored, and asks before the page is left. "" ends that. */
function showUnsaved(warning) {
  if (byId("unsaved").textContent !== warning) byId("unsaved").textContent = warning;
  byId("unsaved").hidden = !warning;
}
