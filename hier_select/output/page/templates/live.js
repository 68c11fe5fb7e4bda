// The source of a page that has a server. embedded.js has the same `source` for a single file.

const POLL_MILLISECONDS = 1000;
const SUGGESTED_AT_ONCE = 4; // Few are listed, so that the next ones come from a newer model.

const HAS_TRUE_LABELS = !DATA.numeric && DATA.has_truth;
const BANDS = [];
const NEXT_TO_REVIEW = { show: "open", sort: "suggested" };

// `View` in review/listing.py has the same keys.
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
// The model that made the first rows of the list, and whether it had read all that they needed.
let listed = { generation: 0, isAnswered: true };
// After a label is removed, the list is drawn again for the refit, unless a step has followed.
let awaitsModel = null;
let lastUpdate = Promise.resolve();

function linkRow(row) {
  row.text = new DocumentText(row.text);
  receiveDecision(row.decision);
  return row;
}

function rowsRequest(drawn, size) {
  const chosen = Object.fromEntries(Object.entries(view).filter(([, value]) => value !== ""));
  const numbers = drawn.map(({ number }) => number);
  return { view: chosen, listed: numbers, size: Math.min(size, 1000) };
}

async function fetchState() {
  let state;
  try {
    state = await ask("state", { revision: heardRevision, target: targetAccuracy() });
  } catch (error) {
    return showOffline(error.message);
  }
  showOffline("");
  if (state.task !== DATA.task) return location.reload();
  showLabels(state);
  showFields(state.fields);
  state.decisions.forEach(receiveDecision);
  heardRevision = state.revision;
  const { answered, begun, total, model } = state;
  const partly = begun > 0 ? `, and ${formatCount(begun)} in part` : "";
  setText("progress", `${formatCount(answered)} of ${formatCount(total)} are answered${partly}.`);
  byId("task").disabled = !state.can_change_task;
  byId("refresh").disabled = model.generation === listed.generation && listed.isAnswered;
  const isWaitedFor = !byId("refresh").disabled && drawnRows.some((row) => row.is_unread);
  byId("refresh").classList.toggle("primary", isWaitedFor);
  if (awaitsModel && !model.is_fitting) {
    if (awaitsModel.step === undoSteps.at(-1) && !byId("opened").open) drawList(placeInList());
    awaitsModel = null;
  }
  showModel(state);
  showAudit(state.audit);
  showIgnored(state.ignored);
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
  candidates: ({ number }, field) =>
    ask("candidates", { number, field }).then(
      ({ values }) => values,
      () => [],
    ),
  count: () => ask("rows", rowsRequest([], 0)).catch(() => null),

  pageSize() {
    if (view.layout === "table") return 50;
    if (view.show === "audit") return SUGGESTED_AT_ONCE; // These cards show whole texts.
    return view.sort === "suggested" ? SUGGESTED_AT_ONCE : 10;
  },

  async wholeRow({ number }) {
    const row = await askForCards("card", { number });
    return row && linkRow(row);
  },

  async rows(drawn, size, isWanted) {
    const page = await askForCards("rows", rowsRequest(drawn, size), isWanted);
    if (!page) return null;
    if (drawn.length === 0) listed = { generation: page.generation, isAnswered: true };
    if (page.generation > 0 && (page.unread || page.rows.some((row) => row.is_unread)))
      listed.isAnswered = false;
    page.rows.forEach(linkRow);
    return page;
  },

  async start() {
    if (!location.hash) {
      view = { ...view, ...NEXT_TO_REVIEW };
      history.replaceState(null, "", addressOf(view));
    }
    setUpLabels();
    setUpFields();
    setUpSummary();
    byId("refresh").addEventListener("click", () => startReading(view));
    await updateState();
    (async () => {
      for (;;) await pause(POLL_MILLISECONDS).then(updateState);
    })();
  },

  afterStart: focusFirstCard,
};
