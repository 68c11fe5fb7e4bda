// "What it has learned": each label's strongest phrases, as buttons that list their examples.

const MAX_OPEN_SECTIONS = 7;

function phraseButton(heading, { text, rows }, place) {
  const wrong = rows.filter((number) => ROWS[number].wrong).length;
  const mistakes = wrong > 0 ? `, ${formatCount(wrong)} wrong` : "";
  const name = `“${printable(text)}” for ${heading}: ${counted(rows.length, "row")}${mistakes}`;
  return viewButton(
    { phrase: place },
    { "aria-label": name, title: name },
    isolated(printable(text)),
    " ",
    element("small", {}, `×${formatCount(rows.length)}`),
  );
}

function phraseSection({ heading, phrases }, section) {
  const open = DATA.phrases.length <= MAX_OPEN_SECTIONS;
  const preview = phrases.slice(0, 3).map((phrase) => printable(phrase.text));
  const summary = element(
    "summary",
    {},
    DATA.numeric ? heading : ["For “", isolated(heading), "”"],
    !open && [" ", element("span", { class: "caption" }, isolated(preview.join(", ")))],
  );
  const details = element("details", { class: "phrases", open }, summary);
  const addButtons = () => {
    const buttons = phrases.map((phrase, place) =>
      phraseButton(heading, phrase, `${section}.${place}`),
    );
    details.append(element("div", {}, buttons));
  };
  if (open) addButtons();
  else details.addEventListener("toggle", addButtons, { once: true });
  return details;
}

function drawPhrases() {
  const about =
    "The words that weigh most in the evidence for each answer, and in how many rows. " +
    "A name or a stock phrase here may be a shortcut. Click one to see its examples.";
  byId("learned").hidden = DATA.phrases.length === 0;
  byId("learned").append(element("div", {}, explanation(about), DATA.phrases.map(phraseSection)));
}
