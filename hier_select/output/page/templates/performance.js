// "How the model does": headline figures and tables. Each count is a button that lists its rows.

const MAX_CONFUSION_LABELS = 7;
const MAX_TABLE_QUESTIONS = 50;
const LINES_IN_VIEW = 12;
const WRONG = IS_AGREEMENT ? "Differ" : "Wrong";
const WHOLLY_RIGHT = DATA.several && !IS_AGREEMENT ? "Wholly right" : ACCURACY;

const countRight = (rows) => rows.filter((row) => row.wrong === false).length;
const labelledAmong = (rows) => rows.filter((row) => row.truth !== null);
const meanError = (rows) => (rows.length ? formatAmount(mean(rows.map((row) => row.error))) : "–");
const cell = (...children) => element("td", {}, children);
const rowHeading = (text) => element("th", { scope: "row" }, isolated(text));

function countButton(count, name, wanted) {
  if (count === 0) return element("span", { class: "zero" }, "0");
  const label = `${name}: ${formatCount(count)}`;
  return viewButton(wanted, { "aria-label": label, title: label }, formatCount(count));
}

function table(title, about, headings, lines, kind = "") {
  const head = headings.map((heading) => element("th", { scope: "col" }, isolated(heading)));
  const made = element(
    "table",
    { class: kind, "aria-label": title },
    element("thead", {}, element("tr", {}, head)),
    element(
      "tbody",
      {},
      lines.map((cells) => element("tr", {}, cells)),
    ),
  );
  const more = lines.length > LINES_IN_VIEW ? ` Scroll the table for all ${lines.length}.` : "";
  return [
    element("h3", {}, title),
    explanation(about + more),
    element("div", { class: "scroll" }, made),
  ];
}

/** For each label, how many rows were given it, and its true and false positives and its misses. */
function tallyLabels() {
  const tallies = LABELS.map(() => ({ given: 0, found: 0, missed: 0, extra: 0 }));
  for (const { answer, truth } of ROWS) {
    for (const label of answer) {
      tallies[label].given += 1;
      if (truth) tallies[label][truth.includes(label) ? "found" : "extra"] += 1;
    }
    for (const label of truth ?? []) {
      if (!answer.includes(label)) tallies[label].missed += 1;
    }
  }
  return tallies;
}

function f1(tallies) {
  const total = (key) => tallies.reduce((sum, tally) => sum + tally[key], 0);
  return formatShare(2 * total("found"), 2 * total("found") + total("missed") + total("extra"));
}

function headline() {
  let figures, about;
  const right = countRight(LABELLED);
  if (LABELLED.length === 0) {
    figures = [figure(formatCount(ROWS.length), "answers")];
    about = "No row has a label to check its answer against, so there is no accuracy.";
  } else if (DATA.numeric) {
    const squared = mean(LABELLED.map((row) => row.error ** 2));
    figures = [
      figure(meanError(LABELLED), "mean error"),
      figure(formatAmount(Math.sqrt(squared)), "root mean square"),
    ];
    about = "An error is the distance between an answer and its label.";
  } else {
    figures = [
      DATA.several && figure(f1(tallyLabels()), "F1"),
      figure(formatShare(right, LABELLED.length), WHOLLY_RIGHT.toLowerCase()),
      figure(formatCount(LABELLED.length - right), WRONG.toLowerCase()),
    ];
    about = DATA.several
      ? "F1 is 100% when no label is missed or extra."
      : `${ACCURACY} is the share of answers that match your label.`;
    if (IS_AGREEMENT) about += " Labels here are model-labelled, so these figures are agreement.";
  }
  if (LABELLED.length > 0) figures.push(figure(formatCount(LABELLED.length), "labelled"));
  return [element("div", { class: "figures" }, figures), explanation(about)];
}

function confusionTable() {
  const counts = LABELS.map(() => LABELS.map(() => 0));
  for (const row of LABELLED) counts[row.truth[0]][row.answer[0]] += 1;
  const lines = counts.map((line, truth) => {
    const total = line.reduce((sum, count) => sum + count);
    const cells = line.map((count, answer) => {
      const name = `True ${LABELS[truth]}, predicted ${LABELS[answer]}`;
      const made = cell(countButton(count, name, { truth: String(truth), answer: String(answer) }));
      made.className = truth === answer ? "right" : "wrong";
      made.style.width = `${75 / LABELS.length}%`; // Otherwise the widths would vary with the counts.
      made.style.setProperty("--share", total ? count / total : 0);
      return made;
    });
    return [rowHeading(LABELS[truth]), cells];
  });
  const about = "True labels run down, and predicted ones across. Click a count to list its rows.";
  return table("Confusion table", about, ["True ↓", ...LABELS], lines, "confusion");
}

function perLabelTable() {
  const lines = tallyLabels().flatMap((tally, number) => {
    if (tally.found + tally.missed + tally.extra === 0) return [];
    const [name, has, lacks] = [LABELS[number], String(number), `!${number}`];
    const cells = [
      countButton(tally.found, `${name}, found`, { truth: has, answer: has }),
      countButton(tally.missed, `${name}, missed`, { truth: has, answer: lacks }),
      countButton(tally.extra, `${name}, extra`, { truth: lacks, answer: has }),
      f1([tally]),
    ];
    return [[rowHeading(name), cells.map((content) => cell(content))]];
  });
  const about = "Missed: in your data but not predicted. Extra: the reverse. F1 falls with both.";
  return table("By label", about, ["Label", "Found", "Missed", "Extra", "F1"], lines);
}

function answersTable() {
  const lines = tallyLabels().flatMap(({ given }, number) => {
    if (given === 0) return [];
    const rows = countButton(given, `Predicted ${LABELS[number]}`, { answer: String(number) });
    return [[rowHeading(LABELS[number]), cell(rows), shareCell(given, ROWS.length)]];
  });
  return table("Answers", "How often each label is predicted.", ["Label", "Rows", "Share"], lines);
}

function shareCell(part, whole) {
  const bar = element("span", { class: "bar" });
  bar.style.setProperty("--share", whole ? part / whole : 0);
  return element("td", { class: "share" }, element("div", {}, bar, formatShare(part, whole)));
}

/** A table of how well some sets of rows did. A set is { name, title, rows, wanted }. */
function breakdownTable(title, about, heading, sets) {
  const lines = sets.map(({ name, title: fullName, rows, wanted }) => {
    const labelled = labelledAmong(rows);
    const cells = [rowHeading(name), cell(countButton(rows.length, fullName, wanted))];
    if (LABELLED.length === 0) return [cells, shareCell(rows.length, ROWS.length)];
    if (DATA.numeric) return [cells, cell(meanError(labelled))];
    const right = countRight(labelled);
    const wrong = countButton(labelled.length - right, `${fullName}, wrong`, {
      ...wanted,
      show: "wrong",
    });
    return [cells, cell(wrong), shareCell(right, labelled.length)];
  });
  let outcome = DATA.numeric ? ["Mean error"] : [WRONG, WHOLLY_RIGHT];
  if (LABELLED.length === 0) outcome = ["Share"];
  return table(title, about, [heading, "Rows", ...outcome], lines);
}

function bandsTable() {
  if (!DATA.numeric && !HAS_SCORES) return null;
  const heading = DATA.numeric ? "Answer" : "Confidence";
  const sets = BANDS.filter((band) => band.rows.length > 0).map(({ name, rows, number }) => ({
    name,
    title: `${heading} ${name}`,
    rows,
    wanted: { band: String(number) },
  }));
  if (DATA.numeric)
    return breakdownTable("By answer", "Five ranges of equal width.", heading, sets);
  if (LABELLED.length === 0) return breakdownTable("Confidence", "How sure it is.", heading, sets);
  const about = `Trust a confidence if its ${ACCURACY.toLowerCase()} is about as high.`;
  return breakdownTable(`${ACCURACY} against confidence`, about, heading, sets);
}

function questionsTable() {
  if (QUESTIONS.length < 2 || QUESTIONS.length > MAX_TABLE_QUESTIONS) return null;
  const sets = QUESTIONS.map((question, number) => ({
    name: printable(question),
    title: printable(question),
    rows: ROWS.filter((row) => row.question === number),
    wanted: { question: String(number) },
  }));
  return breakdownTable("By question", "Each question, over all its texts.", "Question", sets);
}

function labelsTable() {
  if (DATA.numeric) return null;
  if (LABELLED.length === 0) return answersTable();
  return DATA.several || LABELS.length > MAX_CONFUSION_LABELS ? perLabelTable() : confusionTable();
}

function drawPerformance() {
  const parts = [headline(), ROWS.length > 0 && [labelsTable(), bandsTable(), questionsTable()]];
  byId("performance").append(element("div", {}, parts));
}
