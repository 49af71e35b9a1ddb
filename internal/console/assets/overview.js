// The first page: what needs attention, the charts, and every subscription, topic and provider.

import { allSubscriptions, allTopics, call } from "./api.js";
import { charts } from "./charts.js";
import { h } from "./dom.js";
import { bytes, count, durability, duration, plural } from "./format.js";
import { live } from "./live.js";
import {
  actions,
  address,
  addressWith,
  ago,
  badge,
  button,
  empty,
  heading,
  hint,
  input,
  prose,
  section,
  subscriptionLink,
  table,
} from "./parts.js";
import { pauseButton, statusBadge } from "./subscription.js";

/** Only Notify writes to this topic. */
const notifications = "waybill.notifications";
const rowsAtFirst = 15;
const unresolvedCounted = 100;

/** @param {ServerInfo} info */
function serverStatus({ ready, confirmationLevel, embeddedBroker, instance, version }) {
  const reached = confirmationLevel !== "CONFIRMATION_LEVEL_NONE";
  return h(
    "p",
    { class: "status" },
    ready ? badge("good", "ready") : badge("bad", "not ready"),
    !ready && h("strong", {}, "The broker is unreachable, or topics are still loading."),
    reached && h("span", {}, "Confirmed means ", h("strong", {}, durability(confirmationLevel)), "."),
    h(
      "span",
      { class: "hint" },
      [embeddedBroker ? "Embedded broker" : "External NATS", `instance ${instance}`, version].filter(Boolean).join(" · "),
    ),
  );
}

/** @param {string} label @param {Tone} tone @param {number} amount @param {string} href @param {boolean} more */
const tile = (label, tone, amount, href, more = false) =>
  h("a", { class: `card tile ${amount ? tone : "plain"}`, href }, h("strong", {}, `${count(amount)}${more ? "+" : ""}`), label);

/** @param {Subscription[]} subscriptions */
function subscriptionTiles(subscriptions) {
  const partial = subscriptions.some(({ state }) => !state);
  const sum = (/** @type {"deadLetters" | "parked" | "paused"} */ what) =>
    subscriptions.reduce((total, { state }) => total + Number(state?.[what] ?? 0), 0);
  return [
    tile("Dead letters", "bad", sum("deadLetters"), address("attention", { tab: "dead-letters" }), partial),
    tile("Parked push deliveries", "doubt", sum("parked"), address("attention", { tab: "parked" }), partial),
  ];
}

/** Only lasting trouble counts, so that rows do not jump about. @param {Subscription} subscription */
const urgency = ({ state }) =>
  !state || state.paused
    ? 3
    : Number.parseFloat(state.oldestUnsettledAge) > 60
      ? 2
      : Math.sign(Number(state.deadLetters) + Number(state.parked));

/** @param {string | undefined} amount @param {string} href */
const linkedCount = (amount, href) => (amount === undefined ? "–" : Number(amount) ? h("a", { href }, count(amount)) : "0");

/** @param {Subscription[]} subscriptions */
const subscriptionTable = (subscriptions) =>
  table(subscriptions, ({ name }) => name, [
    { name: "Name", kind: "lead", cell: ({ name }) => subscriptionLink(name) },
    { name: "Topic", cell: ({ topic, push }) => [topic, push && h("span", { class: "hint" }, ` → ${push.provider}`)] },
    { name: "Status", cell: statusBadge },
    { name: "Backlog", kind: "number", cell: ({ state }) => (state ? count(state.backlog) : "–") },
    { name: "Oldest", kind: "number", cell: ({ state }) => (state && Number(state.backlog) ? duration(state.oldestUnsettledAge) : "–") },
    { name: "In flight", kind: "number", cell: ({ state }) => (state ? count(state.inFlight) : "–") },
    {
      name: "Dead letters",
      kind: "number",
      cell: ({ name, state }) => linkedCount(state?.deadLetters, address("dead-letters", { subscription: name })),
    },
    {
      name: "Parked",
      kind: "number",
      cell: ({ name, state }) => linkedCount(state?.parked, address("attention", { tab: "parked", subscription: name })),
    },
    { name: "Actions", kind: "buttons", cell: pauseButton },
  ]);

/** @param {Topic} topic */
const fill = ({ state, maxMessages, maxBytes }) =>
  state ? Math.max(Number(state.messages) / Number(maxMessages), Number(state.bytes) / Number(maxBytes)) : 0;

/** @param {Topic[]} topics */
const topicTable = (topics) =>
  table(topics, ({ name }) => name, [
    { name: "Name", kind: "lead", cell: ({ name }) => h("a", { href: address("find", { topic: name }) }, name) },
    { name: "Messages", kind: "number", cell: ({ state }) => (state ? count(state.messages) : "–") },
    { name: "Size", kind: "number", cell: ({ state }) => (state ? bytes(state.bytes) : "–") },
    { name: "Retention", kind: "number", cell: ({ retention }) => duration(retention) },
    {
      name: "Cap used",
      kind: "number",
      cell: (topic) => (topic.state ? badge(fill(topic) >= 0.9 ? "bad" : "plain", `${Math.floor(100 * fill(topic))}%`) : "–"),
    },
    {
      name: "Actions",
      kind: "buttons",
      cell: ({ name }) => name !== notifications && h("a", { class: "button", href: address("publish", { topic: name }) }, "Publish…"),
    },
  ]);

/** @param {Provider} provider */
function health({ openCircuits, consecutiveFailures, lastAcceptedAt }) {
  if (openCircuits) return badge("bad", "circuit open");
  if (consecutiveFailures) return badge("doubt", `${plural(consecutiveFailures, "failure")} in a row`);
  return lastAcceptedAt ? badge("good", "healthy") : badge("plain", "nothing accepted yet");
}

/** @param {Provider[]} providers */
const providerTable = (providers) =>
  table(providers, ({ name }) => name, [
    { name: "Name", kind: "lead", cell: ({ name, type }) => [name, h("span", { class: "hint" }, ` ${type}`)] },
    { name: "Health", cell: health },
    { name: "Accepted", kind: "number", cell: ({ accepted }) => count(accepted) },
    { name: "Rejected", kind: "number", cell: ({ rejected }) => count(rejected) },
    { name: "Ambiguous", kind: "number", cell: ({ ambiguous }) => count(ambiguous) },
    {
      name: "Last failure",
      kind: "wide",
      cell: ({ lastFailure: last }) => (last ? [prose(last.text), last.observedAt && [", ", ago(last.observedAt)]] : "–"),
    },
  ]);

/**
 * A list that the operator can narrow by name, and that shows only its first rows until asked.
 * @template {{name: string, topic?: string}} Row
 * @param {Visit} visit
 * @param {{title: string, load: () => Promise<Row[]>, rank: (row: Row) => number, draw: (rows: Row[]) => Child, create: string}} list
 */
function narrowable({ params, signal }, { title, load, rank, draw, create }) {
  const noun = title.toLowerCase();
  const filter = input({ type: "search", placeholder: "Filter by name", "aria-label": `Filter ${noun}`, value: params.get(noun) ?? "" });
  let limit = rowsAtFirst;
  const { element, redraw } = live(signal, load, (all) => {
    if (!all.length) return empty(`No ${noun} that you can see.`, "Create one with ", h("code", {}, create));
    const wanted = filter.value.trim().toLowerCase();
    const rows = all.filter(({ name, topic = "" }) => `${name} ${topic}`.toLowerCase().includes(wanted)).sort((a, b) => rank(b) - rank(a));
    if (!rows.length) return empty(`No ${noun} match the filter.`);
    const more = () => {
      limit += 100;
      redraw();
    };
    return [
      draw(rows.slice(0, limit)),
      rows.length > limit && actions(button("Show more", more), hint(`${count(limit)} of ${count(rows.length)}, those in trouble first`)),
    ];
  });
  filter.oninput = () => {
    history.replaceState(null, "", addressWith({ [noun]: filter.value }));
    redraw();
  };
  return section(title, filter, element);
}

/** Lets two parts of the page share the load that is under way. @template Data @param {() => Promise<Data>} load */
function shared(load) {
  /** @type {Promise<Data> | undefined} */
  let recent;
  return () => {
    if (!recent) setTimeout(() => (recent = undefined));
    recent ??= load();
    return recent;
  };
}

/** @param {Visit} visit @returns {Page} */
export function overviewPage(visit) {
  const { signal } = visit;
  const subscriptions = shared(() => allSubscriptions(signal));
  const unresolvedTile = (/** @type {Responses["ListUnresolved"]} */ { attempts, nextPageToken }) =>
    tile("Unresolved publishes", "doubt", attempts.length, address("attention", { tab: "unresolved" }), nextPageToken !== "");
  return {
    title: "Overview",
    content: [
      heading("Overview"),
      live(signal, () => call("GetServerInfo", {}, { signal }), serverStatus).element,
      h(
        "div",
        { class: "tiles" },
        live(signal, () => call("ListUnresolved", { pageSize: unresolvedCounted }, { signal }), unresolvedTile).element,
        live(signal, subscriptions, subscriptionTiles).element,
      ),
      charts(visit),
      narrowable(visit, {
        title: "Subscriptions",
        load: subscriptions,
        rank: urgency,
        draw: subscriptionTable,
        create: "waybill subscription create NAME --topic TOPIC",
      }),
      narrowable(visit, {
        title: "Topics",
        load: () => allTopics(signal),
        rank: (topic) => Math.floor(10 * fill(topic)),
        draw: topicTable,
        create: "waybill topic create NAME",
      }),
      section(
        "Providers",
        hint("As this instance has seen them since it started"),
        live(
          signal,
          () => call("ListProviders", {}, { signal }),
          ({ providers }) =>
            providers.length
              ? providerTable(providers)
              : empty("No push providers.", "They are set up under ", h("code", {}, "providers"), " in the configuration file."),
        ).element,
      ),
    ],
  };
}
