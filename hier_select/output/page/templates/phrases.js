// "What it has learned": each label's strongest phrases, as buttons that list their examples.

const MAX_OPEN_SECTIONS = 7;

function phraseSection({ heading, phrases }, section, open, phraseButton) {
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

/** `phraseButton` makes a phrase's element, from its heading, itself and its place. */
function phraseElements(sections, phraseButton) {
  const about =
    "The words that weigh most in the evidence for each answer, and in how many rows. " +
    "A name or a stock phrase here may be a shortcut. Click one to see its examples.";
  const open = sections.length <= MAX_OPEN_SECTIONS;
  return [
    explanation(about),
    sections.map((own, number) => phraseSection(own, number, open, phraseButton)),
  ];
}
