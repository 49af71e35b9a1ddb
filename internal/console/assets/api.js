// Calls the server. Every failure is a CallError, which says whether the call could have taken effect.

import { token } from "./token.js";

/** These statuses come before anything is changed. After any other, a change may have been made. */
const refusals = ["INVALID_ARGUMENT", "UNAUTHENTICATED", "PERMISSION_DENIED", "UNIMPLEMENTED", "NOT_FOUND", "FAILED_PRECONDITION"];
/** Longer than the server waits for its broker. */
const silenceMs = 15_000;

export class CallError extends Error {
  /** @param {string} code A gRPC status, or LOST if none arrived. @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
    this.refused = refusals.includes(code);
  }
}

/** @param {unknown} error */
export const asCallError = (error) => (error instanceof CallError ? error : new CallError("INTERNAL", String(error)));

/** Hears "unauthenticated" when the server does not accept the credential, and "changed" after each change. */
export const events = new EventTarget();

let clockOffset = -Infinity;

/** The server's time in Unix milliseconds, or a little earlier. The browser's own clock may be far off. */
export const now = () => (Number.isFinite(clockOffset) ? Date.now() + clockOffset : Date.now());

/** @param {Response} response */
function setClock(response) {
  // The header is rounded down to a second, so the highest recent offset is the best.
  const offset = Date.parse(response.headers.get("Date") ?? "") - Date.now();
  if (offset > clockOffset || offset < clockOffset - 2000) clockOffset = offset;
}

export const randomKey = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

/** @param {Response} response */
async function* linesOf(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader?.read(); piece && !piece.done; piece = await reader?.read()) {
    const lines = piece.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    yield* lines;
  }
}

/**
 * @template Reply
 * @typedef {{signal?: AbortSignal, onResponse?: (response: Reply) => void, headers?: Record<string, string>}} Options
 */

/**
 * Returns a method's last response.
 * @template {keyof Responses} Method
 * @param {Method} method @param {object} request @param {Options<Responses[Method]>} options
 * @returns {Promise<Responses[Method]>}
 */
export async function call(method, request = {}, { signal, onResponse, headers } = {}) {
  const silence = new AbortController();
  let timer = setTimeout(() => silence.abort(), silenceMs);
  const sentWith = token();
  let last, status;
  try {
    const response = await fetch(`api/${method}`, {
      method: "POST",
      headers: { "Content-Type": "application/json", ...(sentWith && { Authorization: `Bearer ${sentWith}` }), ...headers },
      body: JSON.stringify(request),
      signal: AbortSignal.any([silence.signal, ...(signal ? [signal] : [])]),
    });
    setClock(response);
    for await (const line of linesOf(response)) {
      clearTimeout(timer);
      timer = setTimeout(() => silence.abort(), silenceMs);
      const parsed = JSON.parse(line);
      status = parsed.status;
      if (status) continue;
      last = parsed.response;
      onResponse?.(last);
    }
  } catch {
    // A broken connection, silence and a proxy's error page all leave the call without a status.
  } finally {
    clearTimeout(timer);
  }
  if (!status) throw new CallError("LOST", "no answer came from the server");
  if (status.code === "OK") return last;
  if (status.code === "UNAUTHENTICATED" && sentWith === token()) events.dispatchEvent(new Event("unauthenticated"));
  throw new CallError(status.code, status.message);
}

/**
 * Is like call, for a method that changes something. The key keeps a browser's own silent retry from running it twice.
 * @template {keyof Responses} Method
 * @param {Method} method @param {object} request @param {Options<Responses[Method]>} options
 */
export const change = (method, request, options = {}) => call(method, request, { ...options, headers: { "Waybill-Change": randomKey() } });

/**
 * Returns the pages of a list, up to the most subscriptions that a server can have.
 * @template {"ListTopics" | "ListSubscriptions" | "ListUnresolved" | "ListPushDeliveries"} Method
 * @param {Method} method @param {object} request @param {AbortSignal} [signal]
 * @returns {Promise<Responses[Method][]>}
 */
export async function pages(method, request, signal) {
  /** @type {Responses[Method][]} */
  const all = [];
  let pageToken = "";
  do {
    const page = await call(method, { ...request, pageSize: 1000, pageToken }, { signal });
    all.push(page);
    pageToken = page.nextPageToken;
  } while (pageToken && all.length < 10);
  return all;
}

/** @param {AbortSignal} signal */
export const allTopics = async (signal) => (await pages("ListTopics", {}, signal)).flatMap((page) => page.topics);

/** @param {AbortSignal} signal */
export const allSubscriptions = async (signal) => (await pages("ListSubscriptions", {}, signal)).flatMap((page) => page.subscriptions);
