// The pieces that pages are made of.

import { now } from "./api.js";
import { h } from "./dom.js";
import { duration, sentence, utc, words } from "./format.js";

/** A page's address. It is all in the fragment, which no server or proxy sees. @param {string} page @param {Record<string, string>} params */
export function address(page, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return `#/${page}${query && `?${query}`}`;
}

/** The present address with some parameters changed. @param {Record<string, string>} changes */
export function addressWith(changes) {
  const { page, params } = here();
  return address(page, { ...Object.fromEntries(params), ...changes });
}

export function here() {
  const [page, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { page, params: new URLSearchParams(query.join("?")) };
}

/** @param {string} text @param {RegExp} hidden Captures one character. */
function revealed(text, hidden) {
  const mark = (/** @type {string} */ part) =>
    h("span", { class: "escape" }, `U+${part.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`);
  return text.split(hidden).map((part, place) => (place % 2 ? mark(part) : part));
}

/** An id or a name, with every invisible character shown, since ids are compared byte for byte. @param {string} text */
export const literal = (text) => h("bdi", { class: "literal" }, revealed(text, /([\p{C}\p{Zl}\p{Zp}\u00a0]|^ | $)/u));

/** Text from outside, which cannot reorder or hide what is around it. @param {string} text */
export const prose = (text) => h("bdi", { class: "prose" }, revealed(text, /((?![\n\t]|\r\n)[\p{Cc}\p{Bidi_Control}\ufeff])/u));

/** @param {string} topic @param {string} id */
export const messageLink = (topic, id) => h("a", { href: address("find", { topic, id }) }, literal(id));

/** @param {string} name */
export const subscriptionLink = (name) => h("a", { href: address("subscription", { name }) }, name);

/** @param {string} time */
export const moment = (time) => h("time", { datetime: time, title: new Date(time).toString() }, utc(time));

/** @param {string} time */
export const ago = (time) =>
  h("time", { datetime: time, title: utc(time) }, `${duration(Math.max(1, Math.round((now() - Date.parse(time)) / 1000)))} ago`);

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/** @type {Record<string, Tone>} */
const tones = {
  confirmed: "good",
  accepted: "good",
  done: "good",
  rejected: "bad",
  failed: "bad",
  "dead letter": "bad",
  ambiguous: "doubt",
  parked: "doubt",
  reconciling: "doubt",
  "in flight": "info",
  sending: "info",
  retrying: "info",
};

/** @param {string} value @param {string} prefix */
export const toneOf = (value, prefix) => tones[words(value, prefix)] ?? "plain";

/** The badge of an enum's value. @param {string} value @param {string} prefix */
export const stateBadge = (value, prefix) => badge(toneOf(value, prefix), words(value, prefix));

/** @param {Child} label @param {() => unknown} onclick @param {"" | "primary" | "danger"} kind */
export const button = (label, onclick, kind = "") => h("button", { type: "button", class: kind, onclick }, label);

/** @param {Child[]} children */
export const actions = (...children) => h("div", { class: "actions" }, children);

/** @param {Child[]} children */
export const hint = (...children) => h("p", { class: "hint" }, children);

/** @param {Child} title @param {Child[]} beside */
export const heading = (title, ...beside) => h("div", { class: "heading" }, h("h1", {}, title), beside);

/** @param {string} title @param {Child} beside @param {Child[]} content */
export const section = (title, beside, ...content) =>
  h(
    "section",
    { class: "card", "aria-label": title, "data-key": title },
    h("div", { class: "heading" }, h("h2", {}, title), beside),
    content,
  );

/** @param {string} title @param {Child[]} advice */
export const empty = (title, ...advice) => h("div", { class: "empty" }, h("strong", {}, title), hint(advice));

/** The answer of a page, in one sentence, with what supports it. @param {Tone} tone @param {Child} answer @param {Child[]} rest */
export const verdict = (tone, answer, ...rest) => h("div", { class: `verdict ${tone}` }, h("p", { class: "answer" }, answer), rest);

/** @type {Record<string, string>} */
const troubles = {
  LOST: "The server cannot be reached.",
  PERMISSION_DENIED: "You do not have the right to do this.",
  NOT_FOUND: "Not found.",
  UNAVAILABLE: "The server cannot answer just now.",
};

/** @param {import("./api.js").CallError} error @param {Child[]} more */
export const trouble = (error, ...more) =>
  h(
    "p",
    { class: `trouble ${error.code === "PERMISSION_DENIED" ? "plain" : "bad"}`, role: "alert" },
    h("strong", {}, troubles[error.code] ?? "That did not work."),
    " ",
    error.code !== "LOST" && [prose(sentence(error.message)), " "],
    more,
  );

/** Pairs without a value are left out. @param {[string, Child][]} pairs */
export const facts = (pairs) =>
  h(
    "dl",
    { class: "facts" },
    pairs.map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );

/** @param {string} label @param {HTMLElement} control @param {Child} [help] */
export const field = (label, control, help) =>
  h("div", { class: "field" }, h("label", {}, h("span", {}, label), control), help && hint(help));

/** @param {import("./dom.js").Attributes} attributes */
export const input = (attributes) => h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

/** @param {string} kind @param {() => unknown} onSubmit @param {Child[]} content */
export function form(kind, onSubmit, ...content) {
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    onSubmit();
  };
  return h("form", { class: kind, onsubmit }, content);
}

/** @template Row @typedef {{name: string, head?: Child, kind?: "number" | "wide" | "lead" | "buttons" | "tick", cell: (row: Row) => Child}} Column */

/** On a phone, each row becomes a block of labelled values. @template Row @param {Row[]} rows @param {(row: Row) => string} keyOf @param {Column<Row>[]} columns */
export function table(rows, keyOf, columns) {
  const head = (/** @type {Column<Row>} */ { name, head, kind }) =>
    h("th", { scope: "col", class: kind }, head ?? h("span", { class: kind === "buttons" && "unseen" }, name));
  const line = (/** @type {Row} */ row) =>
    h(
      "tr",
      { "data-key": keyOf(row) },
      columns.map(({ name, kind, cell }) => h("td", { class: kind, "data-label": name }, cell(row))),
    );
  return h("table", {}, h("thead", {}, h("tr", {}, columns.map(head))), h("tbody", {}, rows.map(line)));
}

/** Links to the first and the next page of a list. @param {string} next The token of the next. */
export function pager(next) {
  const later = here().params.has("page");
  return (
    (later || next) &&
    h(
      "div",
      { class: "actions pager" },
      later && h("a", { class: "button", href: addressWith({ page: "" }) }, "First page"),
      next && h("a", { class: "button", href: addressWith({ page: next }) }, "Next page"),
    )
  );
}
