// One subscription: its state and settings, pause, resume, seek and peek.

import { CallError, call, change, now } from "./api.js";
import { act, ask, openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { count, duration, parseUTC, utc } from "./format.js";
import { live } from "./live.js";
import { messageDetails, preview } from "./message.js";
import {
  actions,
  address,
  ago,
  badge,
  button,
  empty,
  facts,
  field,
  heading,
  hint,
  input,
  literal,
  messageLink,
  moment,
  pager,
  prose,
  section,
  stateBadge,
  table,
} from "./parts.js";

const pageSize = 25;

/** @param {Subscription} subscription */
export function statusBadge({ state }) {
  if (!state) return badge("plain", "no answer yet");
  if (state.disabledAt) return badge("bad", "endpoint gone");
  return state.paused ? badge("doubt", "paused") : badge("good", "active");
}

/** @param {Subscription} subscription */
export function pauseButton({ name, state }) {
  const toggle = async () => {
    await change(state?.paused ? "ResumeSubscription" : "PauseSubscription", { name });
    return state?.paused ? `Resumed ${name}.` : `Paused ${name}. Deliveries in flight can still be settled.`;
  };
  return state && button(state.paused ? "Resume" : "Pause", () => act(toggle));
}

/** @param {string} text */
function seekTarget(text) {
  if (/^\d+$/.test(text)) return { sequence: text };
  const time = parseUTC(text);
  if (!time) throw new CallError("INVALID_ARGUMENT", "give a sequence, such as 120, or a time, such as 2030-01-31 14:00");
  return { time };
}

/** @param {Subscription} subscription */
function seek({ name, push }) {
  const target = input({ required: true, placeholder: utc(now() - 600_000).slice(0, 16) });
  ask({
    title: `Seek ${name}?`,
    body: [
      field("Go on from", target, "A sequence, or a time in UTC. A point outside what the topic keeps means its nearer end."),
      h(
        "ul",
        {},
        h("li", {}, `Every message from there on is ${push ? "pushed" : "delivered"} again, even if it was settled.`),
        h("li", {}, "Every unsettled message before it is skipped, and can be trimmed without ever being delivered."),
        h("li", {}, "Deliveries in flight can no longer be settled."),
      ),
    ],
    verb: "Seek",
    danger: true,
    run: async ({ signal }) => {
      const { sequence } = await change("SeekSubscription", { name, ...seekTarget(target.value.trim()) }, { signal });
      return `${name} goes on from sequence ${sequence}.`;
    },
  });
}

/** @param {Subscription} subscription */
function summary(subscription) {
  const { name, topic, state, push, filter } = subscription;
  return [
    section(
      "State",
      actions(
        pauseButton(subscription),
        button("Seek…", () => seek(subscription)),
      ),
      state?.disabledAt && hint("The endpoint answered 410 Gone at ", moment(state.disabledAt), ", which paused the subscription."),
      state &&
        facts([
          ["Status", statusBadge(subscription)],
          ["Backlog", count(state.backlog)],
          ["Oldest unsettled", Number(state.backlog) ? duration(state.oldestUnsettledAge) : "–"],
          ["In flight", count(state.inFlight)],
          ["Scheduled", count(state.scheduled)],
          ["Dead letters", h("a", { href: address("dead-letters", { subscription: name }) }, count(state.deadLetters))],
          ["Parked", push && h("a", { href: address("attention", { tab: "parked", subscription: name }) }, count(state.parked))],
        ]),
    ),
    section(
      "Settings",
      null,
      facts([
        ["Topic", h("a", { href: address("find", { topic }) }, topic)],
        ["Pushes to", push?.provider],
        ["Lease", !push && duration(subscription.lease)],
        ["Most deliveries", subscription.maxDeliveries > 0 && count(subscription.maxDeliveries)],
        [
          "Backoff",
          Number.parseFloat(subscription.maxBackoff) > 0 && `${duration(subscription.backoff)} to ${duration(subscription.maxBackoff)}`,
        ],
        ["Filter", filter && h("code", {}, prose(filter))],
      ]),
    ),
  ];
}

/** @param {StoredMessage} stored */
function view(stored) {
  const dialog = openDialog(
    "Message",
    h("p", {}, literal(stored.message.id)),
    messageDetails(stored),
    actions(button("Close", () => dialog.close())),
  );
}

/** @param {string} topic @param {Responses["PeekSubscription"]} page */
const peeked = (topic, { messages, nextPageToken }) => [
  messages.length
    ? table(messages, ({ stored }) => stored.sequence, [
        { name: "Id", kind: "lead", cell: ({ stored }) => messageLink(topic, stored.message.id) },
        { name: "Sequence", kind: "number", cell: ({ stored }) => stored.sequence },
        { name: "State", cell: ({ state }) => stateBadge(state, "MESSAGE_STATE_") },
        { name: "Deliveries", kind: "number", cell: ({ deliveryCount }) => count(deliveryCount) },
        { name: "Stored", cell: ({ stored }) => ago(stored.storedAt) },
        { name: "Data", kind: "wide", cell: ({ stored }) => h("code", {}, preview(stored.message)) },
        { name: "Actions", kind: "buttons", cell: ({ stored }) => button("View", () => view(stored)) },
      ])
    : empty(nextPageToken ? "No unsettled messages on this page." : "No unsettled messages."),
  pager(nextPageToken),
];

/** @param {Visit} visit @returns {Page} */
export function subscriptionPage({ params, signal }) {
  const name = params.get("name") ?? "";
  const describe = async () => (await call("GetSubscription", { name }, { signal })).subscription;
  const peek = () => call("PeekSubscription", { name, pageSize, pageToken: params.get("page") ?? "" }, { signal });
  /** @type {HTMLElement | undefined} */
  let messages;
  const below = h("div");
  const above = live(signal, describe, (subscription) => {
    messages ??= live(signal, peek, (page) => peeked(subscription.topic, page)).element;
    if (!below.hasChildNodes()) below.append(section("Peek", hint("Unsettled messages in topic order. Looking leases nothing."), messages));
    return summary(subscription);
  });
  return { title: name, content: [heading(["Subscription ", literal(name)]), above.element, below] };
}
