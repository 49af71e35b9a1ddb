// Shows a stored message. Its data is only ever text, a hex dump or a download.

import { h } from "./dom.js";
import { bytes } from "./format.js";
import { actions, button, facts, hint, literal, moment, prose } from "./parts.js";

const shownCharacters = 20_000;
const dumpedBytes = 1024;
const previewCharacters = 80;

/** @param {string} base64 */
function decode(base64) {
  const binary = atob(base64);
  const data = new Uint8Array(binary.length);
  for (let i = 0; i < data.length; i++) data[i] = binary.charCodeAt(i);
  try {
    return { data, text: new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(data) };
  } catch {
    return { data };
  }
}

/** @param {string} text */
export const encode = (text) => btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""));

/** @param {Uint8Array} data */
const hexDump = (data) => Array.from(data, (byte, i) => byte.toString(16).padStart(2, "0") + (i % 16 === 15 ? "\n" : " ")).join("");

/** @param {Uint8Array<ArrayBuffer>} data @param {string} sequence */
function download(data, sequence) {
  // Under the message's own type, a browser might run it as a page of this origin.
  const href = URL.createObjectURL(new Blob([data], { type: "application/octet-stream" }));
  h("a", { href, download: `message-${sequence}.bin` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {StoredMessage} stored */
function payload({ message, sequence }) {
  const { data, text } = decode(message.data);
  if (!data.length) return hint("The message has no data.");
  const cut = text === undefined ? data.length > dumpedBytes : text.length > shownCharacters;
  return [
    h("pre", { tabindex: 0 }, text === undefined ? hexDump(data.subarray(0, dumpedBytes)) : prose(text.slice(0, shownCharacters))),
    actions(
      button("Download the data", () => download(data, sequence)),
      hint(`${bytes(data.length)}${text === undefined ? ", not UTF-8 text" : ""}.${cut ? " Only the beginning is shown." : ""}`),
    ),
  ];
}

/** @param {StoredMessage} stored */
export function messageDetails(stored) {
  const { contentType, orderingKey, deliverAt, expireAt, attributes } = stored.message;
  const pairs = Object.entries(attributes).map(([key, value]) => h("div", {}, literal(key), " = ", literal(value)));
  return h(
    "div",
    { class: "stack" },
    facts([
      ["Sequence", stored.sequence],
      ["Stored", moment(stored.storedAt)],
      ["Producer", stored.producer && literal(stored.producer)],
      ["Content type", contentType && literal(contentType)],
      ["Ordering key", orderingKey && literal(orderingKey)],
      ["Deliver at", deliverAt && moment(deliverAt)],
      ["Expires", expireAt && moment(expireAt)],
      ["Attributes", pairs.length > 0 && pairs],
    ]),
    payload(stored),
  );
}

/** The beginning of a message's data, on one line. @param {Message} message */
export function preview(message) {
  const { data, text } = decode(message.data);
  if (!text) return data.length ? `${bytes(data.length)} of binary data` : "no data";
  return [prose(text.slice(0, previewCharacters).replace(/\s+/g, " ")), text.length > previewCharacters && "…"];
}
