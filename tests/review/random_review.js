// Clicks at random on a page, and returns whatever broke the rule of decisions.js.
async (seed) => {
  const pick = (list) => list[(seed = (seed * 16807) % 2147483647) % list.length];
  const parts = () =>
    ROWS.flatMap((row) =>
      LABELS.map((_, label) => {
        const own = decisions[row.number];
        return own?.answered.includes(label)
          ? [own.label.includes(label), own.evidence[label]]
          : null;
      }),
    );
  const [faults, past] = [[], []];
  for (let turn = 0; turn < 150; turn++) {
    const [before, steps] = [parts(), undoSteps.length];
    const visible = [...document.querySelectorAll("#cards :is(.tick input, .preview)")]
      .filter((own) => own.checkVisibility())
      .map((own) => own.closest("[data-index]"));
    const shown = visible.map(
      (own) => `${own.closest("article").ariaLabel} ${own.dataset.label} ${own.dataset.index}`,
    );
    const controls =
      "#cards :is(input, summary, .controls button), #layouts :not(:nth-child(2)), #undo";
    const control = pick(
      [...document.querySelectorAll(controls)].filter((own) => own.checkVisibility()),
    );
    const row = ROWS.find((own) => own.article.contains(control));
    const named =
      control.closest("[data-label]")?.dataset.label ??
      row?.only ??
      LABELS.indexOf(control.ariaLabel);
    control.click();
    byId("opened").close();
    await new Promise((done) => setTimeout(done));
    const after = parts();
    if (undoSteps.length < steps && !isSame(after, past.pop())) faults.push(`${turn}: undo`);
    if (undoSteps.length > steps) past.push(before);
    after.forEach((part, place) => {
      if (undoSteps.length < steps || isSame(part, before[place])) return;
      const [own, label] = [ROWS[Math.floor(place / LABELS.length)], place % LABELS.length];
      const confirmsIt = named === -1 && before[place] === null;
      if (own !== row || !(confirmsIt || label === Number(named)))
        faults.push(`${turn}: another label`);
      const added = without(
        own.text.sentencesIn(part?.[1] ?? []),
        own.text.sentencesIn(before[place]?.[1] ?? []),
      );
      if (added.some((index) => !shown.includes(`Document ${own.id} ${label} ${index}`)))
        faults.push(`${turn}: unseen`);
    });
  }
  return [faults, past.length];
}
