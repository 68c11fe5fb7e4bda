// The source of a page that has a server. embedded.js has the same `source` for a single file.

const POLL_MILLISECONDS = 1000;
const SUGGESTED_AT_ONCE = 4; // Few are listed, so that the next ones come from a newer model.

const HAS_TRUE_LABELS = !DATA.numeric && DATA.has_truth;
const BANDS = [];
const NEXT_TO_REVIEW = { show: "open", sort: "suggested" };

// `View` in live_review/listing.py has the same keys.
const SHOWS = {
  "": { name: "Everything", offered: true },
  open: { name: "To review", offered: true },
  reviewed: { name: "Reviewed", offered: true },
  disputed: { name: "The model disagrees", offered: !DATA.numeric },
  audit: { name: "To audit", offered: true },
};
const SORTS = {
  "": { name: "As in the data", offered: true },
  suggested: { name: "Suggested", offered: true },
  unsure: { name: "Least sure first", offered: !DATA.numeric },
  sure: { name: "Most sure first", offered: !DATA.numeric },
  recent: { name: "Last reviewed first", offered: true },
};
const SHORTCUTS = [{ name: "Next to review", offered: true, wanted: NEXT_TO_REVIEW }];

let heardRevision = DATA.revision;
let listedGeneration = 0; // The model that made the first rows of the list.
let lastUpdate = Promise.resolve();

function linkRow(row) {
  row.text = new DocumentText(row.text);
  receiveDecision(row.decision);
  return row;
}

/** Null if the server does not answer. `updateState` says so. */
const askQuietly = (action, body) => ask(action, body).catch(() => null);

function askForRows(listed, size) {
  const chosen = Object.fromEntries(Object.entries(view).filter(([, value]) => value !== ""));
  const numbers = listed.map(({ number }) => number);
  return askQuietly("rows", { view: chosen, listed: numbers, size: Math.min(size, 1000) });
}

async function fetchState() {
  let state;
  try {
    state = await ask("state", { revision: heardRevision, target: targetAccuracy() });
  } catch (error) {
    return setText("progress", error.message);
  }
  if (state.task !== DATA.task) return location.reload();
  showLabels(state.labels);
  state.decisions.forEach(receiveDecision);
  heardRevision = state.revision;
  setText("progress", `${formatCount(state.answered)} of ${formatCount(state.total)} are answered.`);
  byId("task").disabled = !state.can_change_task;
  byId("refresh").disabled = state.model.generation === listedGeneration;
  showModel(state);
  showAudit(state.audit);
}

/** One request runs at a time, so that an older state never replaces a newer one. */
const updateState = () => (lastUpdate = lastUpdate.then(fetchState));

async function focusFirstCard() {
  await fetching;
  focusCard(0);
}

function startReading(wanted) {
  changeView(wanted);
  focusFirstCard();
}

const source = {
  movesOn: true,
  layoutViews: { "": NEXT_TO_REVIEW, table: { show: "", sort: "" }, list: { show: "", sort: "" } },
  save: saveDecision,
  savedNote,
  isSaving: () => unsent.size > 0,
  count: () => askForRows([], 0),

  pageSize() {
    if (view.layout === "table") return 50;
    return view.sort === "suggested" ? SUGGESTED_AT_ONCE : 10;
  },

  async wholeRow({ number }) {
    const row = await askQuietly("card", { number });
    return row && linkRow(row);
  },

  async rows(listed, size) {
    const page = await askForRows(listed, size);
    if (!page) return null;
    if (listed.length === 0) listedGeneration = page.generation;
    page.rows.forEach(linkRow);
    return page;
  },

  async start() {
    if (!location.hash) {
      view = { ...view, ...NEXT_TO_REVIEW };
      history.replaceState(null, "", addressOf(view));
    }
    setUpLabels();
    setUpSummary();
    byId("refresh").addEventListener("click", () => startReading(view));
    await updateState();
    (async () => {
      for (;;) await pause(POLL_MILLISECONDS).then(updateState);
    })();
  },

  afterStart: focusFirstCard,
};
