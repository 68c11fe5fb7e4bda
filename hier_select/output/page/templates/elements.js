// Helpers that create elements and format numbers. No script parses HTML, so text is never markup.

const byId = (id) => document.getElementById(id);

/** A new element. `onclick` and the like are listeners. Null and false are omitted. */
function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else if (value === true) made.setAttribute(name, "");
    else if (isPresent(value)) made.setAttribute(name, value);
  }
  fill(made, children);
  return made;
}

const isPresent = (value) => value !== null && value !== undefined && value !== false;

/** Replaces an element's children. Strings become text, and lists may be nested. */
function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (isPresent(child)) parent.append(child);
  }
}

function button(attributes, ...children) {
  return element("button", { type: "button", ...attributes }, children);
}

const option = (value, name) => element("option", { value }, name);
const explanation = (...children) => element("p", { class: "explanation" }, children);

function figure(value, name) {
  return element("div", {}, element("b", {}, value), " ", element("span", {}, name));
}

function saveFile(blob, name) {
  element("a", { href: URL.createObjectURL(blob), download: name }).click();
}

/** Wraps a user's text, so that right-to-left text cannot reorder its neighbours. */
const isolated = (text) => element("bdi", {}, text);

// The same characters as `printable` in output/escaping.py.
const ACTIVE_CHARACTERS = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]/gu;

/** Control characters and bidi overrides become their escapes. */
function printable(text) {
  return text.replaceAll("\r\n", "\n").replace(ACTIVE_CHARACTERS, (character) => {
    const hex = character.charCodeAt(0).toString(16);
    return hex.length <= 2 ? `\\x${hex.padStart(2, "0")}` : `\\u${hex}`;
  });
}

const COUNTS = new Intl.NumberFormat("en");
const AMOUNTS = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });

const formatCount = (count) => COUNTS.format(count);
const formatAmount = (value) =>
  Math.abs(value) >= 1000 ? COUNTS.format(Math.round(value)) : AMOUNTS.format(value);
const formatShare = (part, whole) => (whole ? `${((100 * part) / whole).toFixed(1)}%` : "–");
const formatSigned = (value, digits) =>
  (value < 0 || Object.is(value, -0) ? "−" : "+") + Math.abs(value).toFixed(digits);
const formatProbability = (value) => `${Math.min(Math.max(Math.round(100 * value), 1), 99)}%`;
const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

const ascending = (numbers) => [...numbers].sort((a, b) => a - b);
const mean = (numbers) => numbers.reduce((sum, number) => sum + number, 0) / numbers.length;
