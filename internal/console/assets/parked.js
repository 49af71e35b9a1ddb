// Push deliveries, and an operator's decisions about those that may have arrived.

import { asCallError, call, change, pages } from "./api.js";
import { act, ask, each } from "./dialog.js";
import { h } from "./dom.js";
import { count, plural, words } from "./format.js";
import { live } from "./live.js";
import { pagingOf } from "./paging.js";
import {
  actions,
  addressWith,
  ago,
  badge,
  button,
  empty,
  hint,
  literal,
  messageLink,
  prose,
  stateBadge,
  subscriptionLink,
  table,
} from "./parts.js";

const decisions = [
  {
    action: "PUSH_ACTION_MARK_DELIVERED",
    verb: "Mark delivered",
    label: "Delivered…",
    done: "marked as delivered",
    effect: "Waybill takes it as accepted and sends nothing more. If the receiver does not have it, it never arrives.",
  },
  {
    action: "PUSH_ACTION_MARK_NOT_DELIVERED",
    verb: "Mark not delivered",
    label: "Not delivered…",
    done: "marked as not delivered",
    effect:
      "Waybill tries the recipient’s next contact point. If there is none the delivery fails, and a topic’s message becomes a dead letter.",
  },
  {
    action: "PUSH_ACTION_RESEND",
    verb: "Resend",
    label: "Resend…",
    done: "queued to be sent again",
    effect: "Waybill sends it again. If an earlier attempt did arrive, the receiver gets it twice.",
  },
];

/** Is false if the delivery is no longer as the operator saw it. @param {PushDelivery} delivery @param {string} action @param {AbortSignal} signal */
async function decide({ subscription, messageId, recipient, revision }, action, signal) {
  try {
    await change("ResolvePushDelivery", { subscription, messageId, recipient, revision, action }, { signal });
    return true;
  } catch (error) {
    if (asCallError(error).code === "FAILED_PRECONDITION") return false;
    throw error;
  }
}

/** @param {PushDelivery[]} deliveries @param {typeof decisions[0]} decision */
function askToDecide(deliveries, { action, verb, effect, done }) {
  const [{ messageId, provider, key }] = deliveries;
  const alone = deliveries.length === 1;
  ask({
    title: `${verb}${alone ? "" : `: ${count(deliveries.length)} deliveries`}?`,
    body: [
      alone && [h("p", {}, literal(messageId), ` to ${provider}`), key && hint("Search the receiver’s records for ", literal(key))],
      h("p", {}, alone ? "" : "For each one: ", effect),
      h("p", {}, "This cannot be undone."),
    ],
    verb,
    danger: true,
    run: async (run) => {
      const decided = (await each(deliveries, run, (delivery) => decide(delivery, action, run.signal))).filter(Boolean).length;
      const passed = deliveries.length - decided;
      return `${plural(decided, "delivery", "deliveries")} ${done}.${passed ? ` ${count(passed)} had changed meanwhile, and stayed untouched.` : ""}`;
    },
  });
}

/** @param {PushDelivery} delivery */
function decisionButtons(delivery) {
  const undecided = ["PUSH_STATE_PARKED", "PUSH_STATE_RECONCILING"].includes(delivery.state);
  const allowed = decisions.filter(
    ({ action }) => undecided || (delivery.state === "PUSH_STATE_FAILED" && action === "PUSH_ACTION_RESEND"),
  );
  return actions(allowed.map((decision) => button(decision.label, () => askToDecide([delivery], decision))));
}

/** @param {PushDelivery[]} deliveries @param {boolean} allParked Names each message, in place of its state. */
export const deliveryTable = (deliveries, allParked) =>
  table(deliveries, ({ subscription, sequence, recipient }) => `${subscription} ${sequence} ${recipient}`, [
    allParked
      ? { name: "Id", kind: "lead", cell: ({ topic, messageId }) => messageLink(topic, messageId) }
      : {
          name: "State",
          kind: "lead",
          cell: ({ state, duplicateRisk }) => [
            stateBadge(state, "PUSH_STATE_"),
            duplicateRisk && [" ", badge("doubt", "may arrive twice")],
          ],
        },
    {
      name: "To",
      cell: ({ subscription, recipient, provider }) => [recipient ? literal(recipient) : subscriptionLink(subscription), hint(provider)],
    },
    { name: "Since", cell: ({ updatedAt }) => (updatedAt ? ago(updatedAt) : "–") },
    { name: "Why", kind: "wide", cell: ({ attempts, reason }) => prose((allParked && attempts.at(-1)?.outcome?.text) || words(reason)) },
    { name: "Actions", kind: "buttons", cell: decisionButtons },
  ]);

/** @param {Visit} visit */
export function parkedList({ params, signal }) {
  const wanted = { state: "PUSH_STATE_PARKED", subscription: params.get("subscription") ?? "" };
  /** @param {typeof decisions[0]} decision */
  async function decideAll(decision) {
    const deliveries = (await pages("ListPushDeliveries", wanted, signal)).flatMap((page) => page.deliveries);
    if (!deliveries.length) return "Nothing is parked any more.";
    askToDecide(deliveries, decision);
  }
  const { pageSize, pageToken, links } = pagingOf("parked");
  const load = () => call("ListPushDeliveries", { ...wanted, pageSize, pageToken }, { signal });
  return live(signal, load, ({ deliveries, nextPageToken }) => [
    wanted.subscription &&
      h(
        "p",
        {},
        "Only ",
        literal(wanted.subscription),
        ". ",
        h("a", { href: addressWith({ subscription: "", page: "" }) }, "Show every subscription"),
      ),
    deliveries.length
      ? [
          h(
            "div",
            { class: "heading" },
            hint("These may have arrived, and sending them again could make a duplicate. Check with the receiver, then say what happened."),
            actions(
              decisions.map((decision) => button(`${decision.verb.replace(/^\w+/, "$& all")}…`, () => act(() => decideAll(decision)))),
            ),
          ),
          deliveryTable(deliveries, true),
        ]
      : empty("No push delivery is parked.", "One is parked when its attempt is ambiguous and the receiver would not drop a duplicate."),
    links(nextPageToken),
  ]).element;
}
