// Requests to the server, which review/api.py answers. Decisions are sent one at a time and in
// order, and a card says "Saved" only afterwards.

const TOKEN = new URLSearchParams(location.search).get("token");
const NO_SERVER = "The server does not answer. Start it again with the same command.";

/** `canRetry` says that the same request may succeed later. */
class RequestError extends Error {
  constructor(message, canRetry) {
    super(message);
    this.canRetry = canRetry;
  }
}

/** The answer as an object, or as a Blob if it is a file. */
async function ask(action, body = {}) {
  let response, content;
  try {
    const headers = { Authorization: `Bearer ${TOKEN}` };
    response = await fetch(`api/${action}`, {
      method: "POST",
      headers,
      body: JSON.stringify(body),
    });
    const isJson = response.headers.get("content-type") === "application/json";
    content = await (isJson ? response.json() : response.blob());
  } catch {
    throw new RequestError(NO_SERVER, true);
  }
  if (response.ok) return content;
  const message = printable(content.error ?? `The server answered ${response.status}.`);
  throw new RequestError(message, response.status !== 400);
}

/** Runs `work`, and shows its failure in `place`. Returns whether it succeeded. */
async function attempt(place, work) {
  place.textContent = "";
  try {
    await work();
    return true;
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    place.textContent = error.message;
    return false;
  }
}

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

const RETRY_MILLISECONDS = 1000;

const unsent = new Map(); // By row number: the newest answer that the server does not have yet.
const stored = new Map(); // By row number: the newest decision that the server is known to have.
const refusals = new Map(); // By row number: why the last answer was not saved.
let isSending = false;

/** Asks for rows until the server answers, or until they are no longer wanted. Then it is null. */
async function askForCards(action, body, isWanted = () => true) {
  while (isWanted()) {
    try {
      const content = await ask(action, body);
      if (isSame(content.removed, DATA.removed)) return content;
      await updateState(); // The labels' numbers have shifted.
    } catch (error) {
      showOffline(error.message);
      if (error.message !== NO_SERVER) break;
      await pause(RETRY_MILLISECONDS);
    }
  }
  return null;
}

function showOffline(message) {
  setText("offline", message);
  byId("offline").hidden = !message;
}

/** Shows a decision from the server, unless this tab has a newer one for the row. */
function receiveDecision(decision) {
  const { number, revision, answer } = decision;
  const known = stored.get(number) ?? { revision: -1 };
  const isNewer = revision > known.revision;
  if (unsent.has(number) || !(isNewer || (known.isShifted && revision === known.revision))) return;
  stored.set(number, decision);
  if (isNewer) forgetSteps(number);
  putDecision(number, answer);
}

/** The card goes back to what the server has. */
function refuse(number, reason) {
  unsent.delete(number);
  refusals.set(number, reason);
  forgetSteps(number);
  putDecision(number, stored.get(number)?.answer);
}

async function send(number, sent) {
  const revision = stored.get(number)?.revision ?? 0;
  const { saved, decision } = await ask("decide", { number, ...sent, revision });
  stored.set(number, decision);
  if (!saved) return refuse(number, "Another tab changed this first, and this is its answer.");
  if (unsent.get(number) !== sent) return;
  unsent.delete(number);
  // The server has given the chosen spans their values.
  const { cells } = decision.answer ?? {};
  putDecision(
    number,
    cells && decisions[number] ? { ...decisions[number], cells } : decisions[number],
  );
}

async function sendAll() {
  if (isSending) return;
  isSending = true;
  while (unsent.size > 0) {
    const [[number, sent]] = unsent;
    try {
      await send(number, sent);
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

function saveDecision(number, answer) {
  unsent.set(number, { answer, removed: DATA.removed });
  refusals.delete(number);
  putDecision(number, answer);
  sendAll();
}

function savedNote(row) {
  if (unsent.has(row.number)) return "Saving…";
  if (refusals.has(row.number)) {
    return element("span", { class: "problem" }, `Not saved. ${refusals.get(row.number)}`);
  }
  return isDecided(row) ? "Saved" : "";
}

async function untilSaved() {
  while (unsent.size > 0) await pause(50);
}
