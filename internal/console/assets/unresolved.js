// Publishes that ended ambiguous, and resolving them.

import { call, change, pages } from "./api.js";
import { act, ask, each } from "./dialog.js";
import { h } from "./dom.js";
import { count, sentence } from "./format.js";
import { live } from "./live.js";
import { pagingOf } from "./paging.js";
import { actions, ago, button, empty, hint, literal, messageLink, prose, table } from "./parts.js";

/** @param {Finding[]} findings */
function report(findings) {
  const those = (/** @type {string} */ holding) => findings.filter((finding) => finding.holding === `HOLDING_${holding}`);
  const [held, withdrawn, unknown] = [those("HELD"), those("WITHDRAWN"), those("UNKNOWN")];
  const why = unknown[0]?.failure && [" ", prose(sentence(unknown[0].failure.message))];
  if (findings.length > 1)
    return [`${count(held.length)} held, ${count(withdrawn.length)} withdrawn, ${count(unknown.length)} still unknown.`, why];
  return [
    literal(findings[0].messageId),
    held.length
      ? " is held: it was stored."
      : withdrawn.length
        ? " is withdrawn: it was not stored, and never can be."
        : " is still unknown.",
    why,
  ];
}

/** @param {{topic: string, messageId: string, unresolvedSince?: string}[]} messages @param {(findings: Finding[]) => void} [onDone] */
export function askToResolve(messages, onDone) {
  const [{ topic, messageId }] = messages;
  ask({
    title: messages.length > 1 ? `Resolve ${count(messages.length)} publishes?` : "Resolve this publish?",
    body: [
      messages.length === 1 && h("p", {}, literal(messageId), " in ", literal(topic)),
      h(
        "ul",
        {},
        h("li", {}, "A message that is stored stays stored."),
        h(
          "li",
          {},
          "Otherwise its id is withdrawn. The producer’s own retries with that id are then refused, and the content has to be published under a new one.",
        ),
      ),
      h("p", {}, "This cannot be undone."),
    ],
    verb: "Resolve",
    danger: true,
    run: async (run) => {
      const findings = await each(messages, run, async (message) => (await change("Resolve", message, { signal: run.signal })).finding);
      onDone?.(findings);
      return report(findings);
    },
  });
}

/** @param {Attempt} attempt */
const messageOf = ({ topic, result }) => ({ topic, messageId: result.messageId, unresolvedSince: result.unresolvedSince });

/** Lists them first, so that the question is about exactly those that will be resolved. @param {AbortSignal} signal */
async function resolveAll(signal) {
  const attempts = (await pages("ListUnresolved", {}, signal)).flatMap((page) => page.attempts);
  if (!attempts.length) return "Nothing is left to resolve.";
  askToResolve(attempts.map(messageOf));
}

/** @param {Visit} visit */
export function unresolvedList({ signal }) {
  const { pageSize, pageToken, links } = pagingOf("unresolved");
  const load = () => call("ListUnresolved", { pageSize, pageToken }, { signal });
  return live(signal, load, ({ attempts, nextPageToken }) => [
    attempts.length
      ? [
          h(
            "div",
            { class: "heading" },
            hint("The broker may yet store these. One leaves the list when a retry stores it, or when it is resolved."),
            actions(button("Resolve all…", () => act(() => resolveAll(signal)))),
          ),
          table(attempts, ({ topic, result }) => `${topic} ${result.messageId}`, [
            { name: "Id", kind: "lead", cell: ({ topic, result }) => messageLink(topic, result.messageId) },
            { name: "Topic", cell: ({ topic, producer }) => [literal(topic), producer && hint("by ", literal(producer))] },
            { name: "Attempted", cell: ({ attemptedAt }) => ago(attemptedAt) },
            { name: "Why in doubt", kind: "wide", cell: ({ result }) => prose(result.failure?.message ?? "") },
            { name: "Actions", kind: "buttons", cell: (attempt) => button("Resolve…", () => askToResolve([messageOf(attempt)])) },
          ]),
        ]
      : empty("No publish is in doubt.", "An ambiguous publish is listed here until it is known to be stored or withdrawn."),
    links(nextPageToken),
  ]).element;
}
