// Requests to the server. live_review/api.py answers them.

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
    response = await fetch(`api/${action}`, { method: "POST", headers, body: JSON.stringify(body) });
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
