// Sends decisions to the server, one at a time and in order. A card says "Saved" only afterwards.

const RETRY_MILLISECONDS = 1000;

const unsent = new Map(); // By row number: the newest answer that the server does not have yet.
const stored = new Map(); // By row number: the newest decision that the server is known to have.
const refusals = new Map(); // By row number: why the last answer was not saved.
let isSending = false;

/** A correction in the form of `Answer` in live_review/answers.py. */
function answerOf(correction) {
  if (!correction) return null;
  const answered = DATA.several ? without([...LABELS.keys()], correction.open) : null;
  return { label: correction.label, evidence: correction.evidence, answered };
}

function correctionOf(answer) {
  if (!answer) return null;
  const open = DATA.several ? without([...LABELS.keys()], answer.answered) : [];
  return { chosen: answer.label, open, evidence: answer.evidence, label: answer.label };
}

/** Shows a decision from the server, unless this tab has a newer one for the row. */
function receiveDecision(decision) {
  const { number, revision, answer } = decision;
  if (unsent.has(number) || revision <= (stored.get(number)?.revision ?? -1)) return;
  stored.set(number, decision);
  forgetSteps(number);
  putCorrection(number, correctionOf(answer));
}

/** The card goes back to what the server has. */
function refuse(number, reason) {
  unsent.delete(number);
  refusals.set(number, reason);
  forgetSteps(number);
  putCorrection(number, correctionOf(stored.get(number)?.answer));
}

async function send(number, answer) {
  const revision = stored.get(number)?.revision ?? 0;
  const { saved, decision } = await ask("decide", { number, answer, revision });
  stored.set(number, decision);
  if (!saved) return refuse(number, "Another tab changed this first, and this is its answer.");
  if (unsent.get(number) === answer) unsent.delete(number);
  putCorrection(number, corrections[number]);
}

async function sendAll() {
  if (isSending) return;
  isSending = true;
  while (unsent.size > 0) {
    const [[number, answer]] = unsent;
    try {
      await send(number, answer);
    } catch (error) {
      if (!error.canRetry) refuse(number, error.message);
      else {
        showUnsaved(`Not saved yet: ${counted(unsent.size, "decision")}. ${error.message}`);
        await pause(RETRY_MILLISECONDS);
      }
    }
  }
  isSending = false;
  showUnsaved("");
  recount();
}

function saveDecision(number, correction) {
  unsent.set(number, answerOf(correction));
  refusals.delete(number);
  putCorrection(number, correction);
  sendAll();
}

function savedNote(row) {
  if (unsent.has(row.number)) return "Saving…";
  if (refusals.has(row.number)) {
    return element("span", { class: "problem" }, `Not saved. ${refusals.get(row.number)}`);
  }
  return isCorrected(row) ? "Saved" : "";
}

async function untilSaved() {
  while (unsent.size > 0) await pause(50);
}
