// Dead letters: by subscription, one subscription's list, and a single one.

import { call, change } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { count, plural, words } from "./format.js";
import { live } from "./live.js";
import { messageDetails, preview } from "./message.js";
import { pagingOf } from "./paging.js";
import {
  actions,
  address,
  ago,
  button,
  empty,
  heading,
  literal,
  messageLink,
  moment,
  pager,
  prose,
  section,
  subscriptionLink,
  table,
  verdict,
} from "./parts.js";
import { timelineOf } from "./timeline.js";

const pageSize = 25;
const reasonCharacters = 120;

const remedies = /** @type {const} */ ([
  {
    method: "RedriveDeadLetters",
    verb: "Redrive",
    done: "Redrove",
    danger: false,
    effect: "Each is delivered again, on this subscription only, with a fresh delivery count and no expiry.",
  },
  {
    method: "DiscardDeadLetters",
    verb: "Discard",
    done: "Discarded",
    danger: true,
    effect: "Each is deleted from this subscription without being delivered. This cannot be undone.",
  },
]);

/**
 * A button for each remedy.
 * @param {string} subscription
 * @param {{ids: string[]} | {total: string}} chosen Some ids, or all.
 * @param {string} suffix @param {() => void} [onDone]
 */
function remedyButtons(subscription, chosen, suffix, onDone) {
  const selection = "ids" in chosen ? { messageIds: chosen.ids } : { all: true };
  const what = "ids" in chosen ? plural(chosen.ids.length, "dead letter") : `all ${plural(chosen.total, "dead letter")}`;
  /** @param {typeof remedies[number]} remedy */
  const askFirst = ({ method, verb, done, danger, effect }) =>
    ask({
      title: `${verb} ${what} of ${subscription}?`,
      body: [
        "ids" in chosen
          ? h("p", { class: "ids" }, chosen.ids.map(literal))
          : h("p", {}, "That includes any that arrive before you confirm."),
        h("p", {}, effect),
      ],
      verb,
      danger,
      run: async ({ signal, progress }) => {
        const onResponse = (/** @type {Progress} */ step) => progress(Number(step.progress.done), Number(step.progress.total));
        const last = await change(method, { subscription, selection }, { signal, onResponse });
        onDone?.();
        return `${done} ${plural(last.progress.done, "dead letter")} of ${subscription}.`;
      },
    });
  return actions(remedies.map((remedy) => button(`${remedy.verb}${suffix}…`, () => askFirst(remedy), remedy.danger ? "danger" : "")));
}

/** The subscriptions with the most dead letters first. @param {Subscription[]} subscriptions */
export function deadLetterSummary(subscriptions) {
  const paging = pagingOf("dead-letters");
  const from = Number(paging.pageToken) || 0;
  const to = from + paging.pageSize;
  const totalOf = (/** @type {Subscription} */ { state }) => state?.deadLetters ?? "0";
  const holding = subscriptions.filter((one) => totalOf(one) !== "0").sort((a, b) => Number(totalOf(b)) - Number(totalOf(a)));
  const silent = subscriptions.filter(({ state }) => !state).length;
  const list = (/** @type {Subscription} */ { name }) => address("dead-letters", { subscription: name });
  return [
    silent > 0 && h("p", { class: "trouble bad" }, `${plural(silent, "subscription")} did not answer, and may hold dead letters too.`),
    holding.length
      ? table(holding.slice(from, to), ({ name }) => name, [
          { name: "Subscription", kind: "lead", cell: (one) => h("a", { href: list(one) }, one.name) },
          { name: "Topic", cell: ({ topic }) => topic },
          { name: "Dead letters", kind: "number", cell: (one) => count(totalOf(one)) },
          {
            name: "Actions",
            kind: "buttons",
            cell: (one) =>
              actions(h("a", { class: "button", href: list(one) }, "Inspect"), remedyButtons(one.name, { total: totalOf(one) }, " all")),
          },
        ])
      : !silent &&
        empty(
          "No dead letters.",
          "A message becomes one when a receiver gives up on it, when it uses up its deliveries, or when it expires.",
        ),
    paging.links(to < holding.length ? String(to) : ""),
  ];
}

/** @param {Visit} visit @returns {Page} */
export function deadLettersPage({ params, signal }) {
  const subscription = params.get("subscription") ?? "";
  const idOf = (/** @type {DeadLetter} */ { stored }) => stored.message.id;
  /** @type {Set<string>} */
  const ticked = new Set();

  /** @param {string[]} ids @param {string} label */
  function tickBox(ids, label) {
    const checked = ids.every((id) => ticked.has(id));
    const onclick = () => {
      for (const id of ids) checked ? ticked.delete(id) : ticked.add(id);
      redraw();
    };
    return h("input", { type: "checkbox", "aria-label": label, checked, onclick });
  }

  /** @param {DeadLetter[]} letters @param {string} total */
  function list(letters, total) {
    const ids = letters.map(idOf).filter((id) => ticked.has(id));
    return [
      h(
        "div",
        { class: "heading" },
        h("h2", {}, ids.length ? `${count(ids.length)} of ${count(total)} selected` : plural(total, "dead letter")),
        ids.length
          ? remedyButtons(subscription, { ids }, " selected", () => ticked.clear())
          : remedyButtons(subscription, { total }, " all"),
      ),
      table(letters, ({ stored }) => stored.sequence, [
        {
          name: "Select",
          kind: "tick",
          head: tickBox(letters.map(idOf), "Select this page"),
          cell: (letter) => tickBox([idOf(letter)], `Select ${idOf(letter)}`),
        },
        {
          name: "Id",
          kind: "lead",
          cell: (letter) => h("a", { href: address("dead-letter", { subscription, id: idOf(letter) }) }, literal(idOf(letter))),
        },
        {
          name: "Reason",
          kind: "wide",
          cell: ({ reason }) => [prose(reason.slice(0, reasonCharacters)), reason.length > reasonCharacters && "…"],
        },
        { name: "Data", kind: "wide", cell: ({ stored }) => h("code", {}, preview(stored.message)) },
        { name: "Deliveries", kind: "number", cell: ({ deliveryCount }) => count(deliveryCount) },
        { name: "Since", cell: ({ deadLetteredAt }) => ago(deadLetteredAt) },
      ]),
    ];
  }

  const load = () => call("ListDeadLetters", { subscription, pageSize, pageToken: params.get("page") ?? "" }, { signal });
  const { element, redraw } = live(signal, load, ({ deadLetters, totalSize, nextPageToken }) =>
    h(
      "div",
      { class: "card" },
      deadLetters.length
        ? list(deadLetters, totalSize)
        : empty(Number(totalSize) ? "No dead letters are left on this page." : "No dead letters."),
      pager(nextPageToken),
    ),
  );
  return { title: `Dead letters of ${subscription}`, content: [heading(["Dead letters of ", subscriptionLink(subscription)]), element] };
}

/** @param {Visit} visit @returns {Page} */
export function deadLetterPage({ params, signal }) {
  const [subscription, messageId] = [params.get("subscription") ?? "", params.get("id") ?? ""];
  const list = address("dead-letters", { subscription });
  const load = () =>
    Promise.all([
      call("GetDeadLetter", { subscription, messageId }, { signal }),
      call("GetSubscription", { name: subscription }, { signal }),
    ]);
  const { element } = live(
    signal,
    load,
    ([
      { deadLetter },
      {
        subscription: { topic },
      },
    ]) => [
      verdict(
        "bad",
        prose(deadLetter.reason || "The receiver gave no reason."),
        h(
          "p",
          {},
          "It became a dead letter at ",
          moment(deadLetter.deadLetteredAt),
          `, after ${plural(deadLetter.deliveryCount, "delivery", "deliveries")}.`,
        ),
        remedyButtons(subscription, { ids: [messageId] }, "", () => setTimeout(() => location.replace(list))),
      ),
      section("Message", h("span", {}, "Trace ", messageLink(topic, messageId)), messageDetails(deadLetter.stored)),
      deadLetter.history.length > 0 &&
        section(
          "Last deliveries",
          null,
          timelineOf(
            deadLetter.history.map(({ endedAt, end }) => ({
              at: endedAt,
              tone: "plain",
              title: `Delivery ended: ${words(end, "DELIVERY_END_")}`,
            })),
          ),
        ),
    ],
  );
  return {
    title: "Dead letter",
    content: [heading(["Dead letter ", literal(messageId)], h("a", { href: list }, "All of ", literal(subscription))), element],
  };
}
