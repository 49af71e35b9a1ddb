// What happened to a message, oldest first.

import { h } from "./dom.js";
import { resultDetails } from "./evidence.js";
import { sentence, words } from "./format.js";
import { badge, empty, hint, literal, moment, prose, stateBadge, toneOf } from "./parts.js";

/** @typedef {{at: string, tone: Tone, title: Child, body?: Child}} Entry */

/** @param {Attempt} attempt @returns {Entry} */
const published = ({ attemptedAt, result, producer, instance }) => ({
  at: attemptedAt,
  tone: toneOf(result.completion, "PUBLISH_COMPLETION_"),
  title: ["Publish ", stateBadge(result.completion, "PUBLISH_COMPLETION_")],
  body: [
    resultDetails(result),
    (producer || instance) && hint(producer && ["By ", literal(producer), ". "], instance && `Recorded by instance ${instance}.`),
  ],
});

/** @type {Record<string, string>} */
const decisions = {
  PUSH_ACTION_MARK_DELIVERED: "Marked as delivered",
  PUSH_ACTION_MARK_NOT_DELIVERED: "Marked as not delivered",
  PUSH_ACTION_RESEND: "Sent again",
};

/** @param {PushDelivery} delivery @returns {Entry[]} */
function pushed({ subscription, recipient, attempts, decisions: decided }) {
  const target = [" for ", recipient ? literal(recipient) : subscription, " "];
  /** @param {PushAttempt} attempt @returns {Entry[]} */
  const attempted = ({ beganAt, provider, outcome, reports }) => [
    {
      at: beganAt,
      tone: outcome ? toneOf(outcome.completion, "ATTEMPT_COMPLETION_") : "info",
      title: [`Push to ${provider}`, target, outcome ? stateBadge(outcome.completion, "ATTEMPT_COMPLETION_") : badge("info", "under way")],
      body: outcome && h("p", {}, prose(sentence(outcome.text)), outcome.reference && [" Reference ", literal(outcome.reference)]),
    },
    ...reports.map(({ receivedAt, fate, code }) => {
      const tone = /** @type {Tone} */ (fate === "accepted" ? "good" : "bad");
      return {
        at: receivedAt,
        tone,
        title: [`Report from ${provider}`, target, badge(tone, words(fate))],
        body: code && h("p", {}, literal(code)),
      };
    }),
  ];
  /** @param {PushDelivery["decisions"][0]} decision @returns {Entry} */
  const decision = ({ decidedAt, action, operator }) => ({
    at: decidedAt,
    tone: "info",
    title: [decisions[action], target],
    body: hint("By ", operator ? literal(operator) : "an operator", "."),
  });
  return [...decided.map(decision), ...attempts.flatMap(attempted)];
}

/** @param {Entry[]} entries */
export const timelineOf = (entries) =>
  h(
    "ol",
    { class: "timeline" },
    entries.map(({ at, tone, title, body }) =>
      h("li", { class: tone }, h("div", { class: "heading" }, h("strong", {}, title), h("span", { class: "hint" }, moment(at))), body),
    ),
  );

/** @param {Attempt[]} attempts @param {PushDelivery[]} deliveries @param {Finding} finding */
export function timeline(attempts, deliveries, finding) {
  const entries = [...attempts.map(published), ...deliveries.flatMap(pushed)].sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
  if (finding.holding === "HOLDING_UNKNOWN") {
    return [
      entries.length > 0 && timelineOf(entries),
      hint("Attempts may be missing here: the record of a confirmed one is the stored message itself."),
    ];
  }
  return entries.length
    ? timelineOf(entries)
    : empty(
        "No attempt with this id is on record.",
        "Ids are compared byte for byte, so check the case and any spaces. A request that never reached Waybill leaves no record, nor does a message that was trimmed.",
      );
}
