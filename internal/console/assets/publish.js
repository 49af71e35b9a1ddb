// Publishes a test message and shows its true outcome. Like any client, the page has to allow for a lost response.

import { asCallError, change, now, randomKey } from "./api.js";
import { h, show } from "./dom.js";
import { answer, resultDetails } from "./evidence.js";
import { topicInput } from "./find.js";
import { sentence } from "./format.js";
import { encode } from "./message.js";
import { actions, address, button, field, form, heading, hint, input, literal, prose, verdict } from "./parts.js";
import { askToResolve } from "./unresolved.js";

/** @typedef {{topic: string, message: Pick<Message, "id" | "data" | "attributes" | "contentType">, unresolvedSince?: string}} Request */

/** The waits before a lost response is asked for again. After those, the operator decides. */
const retryDelaysMs = [500, 1000, 2000];
const maxDataBytes = 1 << 20;
const doubtKey = "waybill.doubt.v1";

/** The publish whose outcome this tab has not learned. It outlasts a reload. @returns {Request | null} */
const openDoubt = () => JSON.parse(sessionStorage.getItem(doubtKey) ?? "null");

/** @param {Request | null} request */
const setDoubt = (request) => sessionStorage.setItem(doubtKey, JSON.stringify(request));

/** @typedef {{completion: string, details: Child, lost?: boolean}} Outcome */

/** Makes one attempt, with the doubt on record from before it leaves. @param {Request} request @returns {Promise<Outcome>} */
async function attempt(request) {
  const doubt = { ...request, unresolvedSince: request.unresolvedSince ?? new Date(now()).toISOString() };
  setDoubt(doubt);
  /** @param {Request | null} remaining */
  const note = (remaining) => openDoubt()?.message.id === request.message.id && setDoubt(remaining);
  try {
    const { result } = await change("Publish", request);
    note(result.unresolvedSince ? { ...request, unresolvedSince: result.unresolvedSince } : null);
    return { completion: result.completion, details: resultDetails(result) };
  } catch (cause) {
    const error = asCallError(cause);
    const why = prose(sentence(error.message));
    // A refused retry says nothing about the attempt before it.
    if (error.refused && !request.unresolvedSince) {
      note(null);
      return { completion: "PUBLISH_COMPLETION_REJECTED", details: h("p", {}, why) };
    }
    return {
      completion: "PUBLISH_COMPLETION_AMBIGUOUS",
      lost: !error.refused,
      details: h("p", {}, error.refused ? "The retry was refused. " : "The response was lost. ", why),
    };
  }
}

/** @param {string} text One KEY=VALUE a line. */
function parseAttributes(text) {
  const pairs = text
    .split("\n")
    .filter((line) => line.trim())
    .map((line) => /^([^=]+)=(.*)$/s.exec(line)?.slice(1) ?? [line]);
  const fault = pairs.some((pair) => pair.length < 2)
    ? "Write one KEY=VALUE a line."
    : new Set(pairs.map(([key]) => key)).size < pairs.length
      ? "A key is given twice."
      : "";
  return { attributes: Object.fromEntries(pairs), fault };
}

/** @param {Visit} visit @param {(request: Request) => void} onSubmit */
function messageForm({ params, signal }, onSubmit) {
  const { control: topic, suggestions } = topicInput(params.get("topic") ?? "", signal);
  const id = input({ required: true, value: `test-${randomKey()}` });
  const contentType = input({ value: "text/plain" });
  const data = h("textarea", { rows: 4, spellcheck: "false" }, "A test from the console");
  const attributes = h("textarea", { rows: 2, spellcheck: "false", placeholder: "KEY=VALUE" });
  const submit = h("button", { class: "primary" }, "Publish");
  attributes.oninput = () => attributes.setCustomValidity(parseAttributes(attributes.value).fault);
  data.oninput = () => data.setCustomValidity(new Blob([data.value]).size > maxDataBytes ? "A message holds at most 1 MiB of data." : "");
  const send = () =>
    onSubmit({
      topic: topic.value.trim(),
      message: {
        id: id.value,
        data: encode(data.value),
        contentType: contentType.value,
        attributes: parseAttributes(attributes.value).attributes,
      },
    });
  const element = form(
    "card stack",
    send,
    h("div", { class: "row" }, field("Topic", topic), field("Message id", id), field("Content type", contentType)),
    suggestions,
    field("Data", data),
    field("Attributes", attributes),
    actions(
      submit,
      button("New id", () => (id.value = `test-${randomKey()}`)),
      hint("It is a real message: the topic’s subscriptions deliver it."),
    ),
  );
  return { element, submit };
}

/** @param {Visit} visit @returns {Page} */
export function publishPage(visit) {
  const result = h("div", { "aria-live": "polite", tabindex: -1 });
  const { element, submit } = messageForm(visit, publish);

  /** @param {Request} request */
  const trace = ({ topic, message }) =>
    h("p", {}, h("a", { href: address("find", { topic, id: message.id }) }, "Follow ", literal(message.id)));

  /** @param {Request} doubt */
  function choices(doubt) {
    const resolved = (/** @type {Finding[]} */ [finding]) =>
      finding.holding !== "HOLDING_UNKNOWN" && conclude([answer(finding, null), trace(doubt)]);
    return actions(
      button("Retry with the same id", () => publish(doubt), "primary"),
      button("Resolve…", () =>
        askToResolve([{ topic: doubt.topic, messageId: doubt.message.id, unresolvedSince: doubt.unresolvedSince }], resolved),
      ),
      button("Leave it in doubt", () => conclude(null)),
    );
  }

  /** @param {Child} content */
  function conclude(content) {
    setDoubt(null);
    submit.disabled = false;
    show(result, content);
  }

  /** A new message waits while one is in doubt, so that the doubt is not lost from sight. @param {Request} request @param {Outcome} outcome @param {boolean} retrying */
  function report(request, { completion, details }, retrying) {
    const doubt = openDoubt();
    submit.disabled = completion === "PUBLISH_COMPLETION_AMBIGUOUS";
    if (completion === "PUBLISH_COMPLETION_CONFIRMED")
      show(result, verdict("good", "Confirmed. The topic holds this message exactly once.", details, trace(request)));
    else if (completion === "PUBLISH_COMPLETION_REJECTED")
      show(result, verdict("bad", "Rejected. This publish stored nothing, and never will.", details));
    else
      show(
        result,
        verdict(
          "doubt",
          "Ambiguous. The broker may hold this message.",
          details,
          trace(request),
          retrying ? hint("Asking again with the same id…") : doubt && choices(doubt),
        ),
      );
  }

  /** @param {Request} first */
  async function publish(first) {
    submit.disabled = true;
    show(result, verdict("plain", "Publishing…"));
    // The button that had the focus is disabled now, and on a phone the outcome would be out of sight.
    result.focus();
    let request = first;
    for (const delay of [...retryDelaysMs, 0]) {
      const outcome = await attempt(request);
      const retrying = Boolean(outcome.lost && delay);
      report(request, outcome, retrying);
      if (!retrying) return;
      await new Promise((resume) => setTimeout(resume, delay));
      if (visit.signal.aborted) return;
      request = openDoubt() ?? request;
    }
  }

  const earlier = openDoubt();
  if (earlier)
    report(
      earlier,
      { completion: "PUBLISH_COMPLETION_AMBIGUOUS", details: h("p", {}, "This tab never learned the outcome of its last publish.") },
      false,
    );
  return { title: "Publish a test message", content: [heading("Publish a test message"), result, element] };
}
