// The panels on the model, the audit and the phrases, and the downloads.

const AUDIT_ROWS = 50;

/** Text that the reviewer has selected stays selected if it has not changed. */
function setText(id, ...sentences) {
  const text = sentences.filter(Boolean).join(" ");
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

function showModel({ model, total }) {
  const sources = [
    model.trained_on > 0 && counted(model.trained_on, "answer"),
    model.cells > 0 && counted(model.cells, "cell"),
    model.model_labelled > 0 && counted(model.model_labelled, "model-labelled row"),
  ];
  const learnt = `It has learnt from ${sources.filter(Boolean).join(" and ") || (hasOnlyFields() ? "the fields' names" : "the labels' names")}`;
  setText(
    "model-status",
    !model.exists && "There is no model yet.",
    model.exists && (model.is_given ? "This is the model that you started from." : `${learnt}.`),
    model.exists &&
      !model.is_given &&
      !DATA.numeric &&
      !hasOnlyFields() &&
      "Its confidence is not calibrated.",
    model.exists && model.read < total && `It has read ${formatShare(model.read, total)} so far.`,
    model.is_fitting ? "Fitting…" : model.note,
  );
}

function estimateElement({ name, value, low, high }, isEarlier) {
  const format = DATA.numeric ? formatAmount : (share) => formatShare(share, 1);
  const rows = isEarlier ? " on the remaining rows" : "";
  return figure(format(value), `${name}${rows}; 95% interval ${format(low)} to ${format(high)}`);
}

function showAudit(audit) {
  fill(
    byId("estimates"),
    audit.estimates.map((own) => estimateElement(own, audit.is_earlier)),
  );
  setText(
    "audit-status",
    audit.drawn === 0 &&
      audit.room > 0 &&
      "Only a random sample can tell. The model never trains on it.",
    audit.drawn > 0 && `From ${formatCount(audit.counted)} of ${formatCount(audit.drawn)} drawn.`,
    ...audit.notes,
  );
  setText("certificate", audit.certificate);
  byId("threshold").hidden = !audit.certificate;
  const isOpen = audit.counted < audit.drawn;
  byId("open-audit").hidden = !isOpen;
  byId("draw").hidden = audit.room === 0 || (isOpen && !audit.is_earlier);
  setText("draw", `Draw ${Math.min(AUDIT_ROWS, audit.room)} at random`);
  byId("take-back").hidden = !audit.can_take_back;
  setText("take-back", audit.is_earlier ? "End it, and learn from its rows" : "Take back the draw");
}

/** The phrases change only when they are asked for, so that none moves under the pointer. */
function loadPhrases(request) {
  const [box, notice] = [byId("phrases"), explanation()];
  fill(box, notice);
  attempt(notice, async () => {
    notice.textContent = "Waiting for the model…";
    if (request) await ask("ignore", request).then(updateState);
    const { sections } = await ask("phrases");
    if (!notice.isConnected) return;
    fill(
      box,
      sections.length > 0 ? phraseElements(sections, phraseButtons) : explanation("Nothing yet."),
    );
  });
}

function phraseButtons(heading, { text, rows }) {
  const count = element("small", {}, `×${formatCount(rows.length)}`);
  const name = `Ignore “${printable(text)}”`;
  return element(
    "span",
    { class: "phrase" },
    viewButton({ search: text }, {}, isolated(printable(text)), " ", count),
    button({ "aria-label": name, title: name, onclick: () => loadPhrases({ phrase: text }) }, "⊘"),
  );
}

function showIgnored(ignored) {
  const box = byId("ignored");
  if (box.dataset.shown === JSON.stringify(ignored)) return;
  box.dataset.shown = JSON.stringify(ignored);
  const line = ({ pattern, name }) =>
    explanation(
      ["“", isolated(printable(name)), "” is ignored. "],
      button({ class: "link", onclick: () => loadPhrases({ restore: pattern }) }, "Use it again"),
    );
  fill(box, ignored.map(line));
}

function targetAccuracy() {
  const field = byId("target");
  return field.value && field.validity.valid ? field.valueAsNumber / 100 : 0.95;
}

/** Makes a button run `work`, which returns what to say afterwards. */
function exportOnClick(id, work) {
  byId(id).addEventListener("click", async () => {
    byId(id).disabled = true;
    await attempt(byId("exported"), async () => {
      setText("exported", "Waiting for the model to learn and read everything…");
      await untilSaved();
      setText("exported", await work());
    });
    byId(id).disabled = false;
  });
}

function setUpSummary() {
  exportOnClick("workbook", async () => saveFile(await ask("workbook"), "answers.xlsx"));
  exportOnClick("corrections", async () => saveFile(await ask("corrections"), "corrections.jsonl"));
  exportOnClick("model", async () => `Saved in ${(await ask("model")).folder}`);
  byId("learned").addEventListener("toggle", ({ target }) => target.open && loadPhrases());
  const openAudit = () => startReading({ show: "audit" });
  byId("open-audit").addEventListener("click", openAudit);
  const auditOnClick = (id, request, then) =>
    byId(id).addEventListener("click", async ({ detail: clicks }) => {
      if (clicks > 1) return;
      const change = () =>
        untilSaved()
          .then(() => ask("audit", request))
          .then(updateState);
      if (await attempt(byId("audit-problem"), change)) then();
    });
  auditOnClick("draw", { count: AUDIT_ROWS }, openAudit);
  auditOnClick("take-back", { take_back: true }, () => startReading(NEXT_TO_REVIEW));
}
