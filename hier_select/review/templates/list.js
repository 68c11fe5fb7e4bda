// The list of cards. A screenful is drawn at once, and the rest of the page in the next frames.

const PAGE_SIZE = 50;
const LINES_AT_ONCE = 24; // of sentences or folded labels

let listedRows = [];
let drawnRows = [];
let wantedCount = 0;
let nextBatch = null;

function drawBatch() {
  clearTimeout(nextBatch);
  let lines = 0;
  while (drawnRows.length < wantedCount && lines < LINES_AT_ONCE) {
    const row = listedRows[drawnRows.length];
    drawCard(row);
    row.article.hidden = false;
    byId("cards").append(row.article);
    drawnRows.push(row);
    lines += row.article.querySelectorAll(".sentence, .group").length;
  }
  const isBusy = drawnRows.length < wantedCount;
  const left = listedRows.length - drawnRows.length;
  byId("cards").setAttribute("aria-busy", String(isBusy));
  byId("more").hidden = isBusy || left === 0;
  byId("more").textContent = `Show more (${formatCount(left)} left)`;
  if (isBusy) afterPainting(drawBatch);
}

/** Lets the browser show what is drawn, and handle input, before more work. */
function afterPainting(work) {
  requestAnimationFrame(() => {
    clearTimeout(nextBatch);
    nextBatch = setTimeout(work, 10);
  });
}

function drawMoreCards() {
  wantedCount = Math.min(drawnRows.length + PAGE_SIZE, listedRows.length);
  drawBatch();
}

function drawList() {
  for (const row of drawnRows) {
    row.article.hidden = true;
    row.article.replaceChildren();
    row.context = null;
  }
  listedRows = rowsInView();
  drawnRows = [];
  drawMoreCards();
  const noun = QUESTIONS.length > 0 ? "answer" : "document";
  byId("count").textContent = `${formatCount(listedRows.length)} of ${counted(ROWS.length, noun)}`;
  byId("nothing").hidden = listedRows.length > 0;
}
