// Find a message: the answer first, then what happened to it.

import { allTopics, call } from "./api.js";
import { h, show } from "./dom.js";
import { answer, keptBySubscription } from "./evidence.js";
import { count, parseUTC, utc } from "./format.js";
import { live, refreshAll } from "./live.js";
import { deliveryTable } from "./parked.js";
import {
  actions,
  address,
  button,
  empty,
  field,
  form,
  heading,
  hint,
  input,
  literal,
  pager,
  section,
  stateBadge,
  subscriptionLink,
  table,
} from "./parts.js";
import { timeline } from "./timeline.js";
import { askToResolve } from "./unresolved.js";

const standingsAtFirst = 20;
const deliveriesPerPage = 50;

/** A field for a topic's name that suggests those there are. @param {string} value @param {AbortSignal} signal */
export function topicInput(value, signal) {
  const control = input({ value, required: true, list: "topics" });
  const suggestions = h("datalist", { id: "topics" });
  allTopics(signal).then(
    (topics) => {
      show(
        suggestions,
        topics.map(({ name }) => h("option", { value: name })),
      );
      if (topics.length === 1 && document.activeElement !== control) control.value ||= topics[0].name;
    },
    () => {}, // The name can be typed without them.
  );
  return { control, suggestions };
}

/** @param {Visit} visit */
function searchForm({ params, signal }) {
  const { control: topic, suggestions } = topicInput(params.get("topic") ?? "", signal);
  const id = input({ value: params.get("id") ?? "", required: true });
  const given = parseUTC(params.get("since") ?? "");
  const since = input({ value: given && utc(given), placeholder: "optional, in UTC" });
  since.oninput = () =>
    since.setCustomValidity(!since.value.trim() || parseUTC(since.value.trim()) ? "" : "Write a time such as 2030-01-31 14:00");
  if (!id.value) (topic.value ? id : topic).dataset.focus = "";
  const search = () => {
    const next = address("find", { topic: topic.value.trim(), id: id.value, since: parseUTC(since.value.trim()) });
    if (next === location.hash) refreshAll();
    else location.assign(next);
  };
  return form(
    "search",
    search,
    field("Topic", topic),
    suggestions,
    field("Message id", id),
    field("First attempted", since),
    h("button", { class: "primary" }, "Find"),
  );
}

/** @param {AbortSignal} signal @param {{topic: string, messageId: string}} message @param {(standings: Standing[]) => void} onLoad */
function standings(signal, message, onLoad) {
  let limit = standingsAtFirst;
  const done = (/** @type {Standing} */ { state }) => Number(state === "MESSAGE_STATE_DONE");
  const inspect = (/** @type {Standing} */ { state, subscription }) =>
    state === "MESSAGE_STATE_DEAD_LETTER" &&
    h("a", { class: "button", href: address("dead-letter", { subscription, id: message.messageId }) }, "Inspect");
  const showAll = () => {
    limit = Infinity;
    redraw();
  };
  const { element, redraw } = live(
    signal,
    async () => {
      const trace = await call("TraceMessage", message, { signal });
      onLoad(trace.standings);
      return trace;
    },
    ({ standings: all }) =>
      all.length
        ? [
            table(all.toSorted((a, b) => done(a) - done(b)).slice(0, limit), ({ subscription }) => subscription, [
              { name: "Subscription", kind: "lead", cell: ({ subscription }) => subscriptionLink(subscription) },
              { name: "State", cell: ({ state }) => stateBadge(state, "MESSAGE_STATE_") },
              { name: "Deliveries", kind: "number", cell: (standing) => (done(standing) ? "–" : count(standing.deliveryCount)) },
              { name: "Actions", kind: "buttons", cell: inspect },
            ]),
            all.length > limit && actions(button(`Show all ${count(all.length)}`, showAll)),
            all.some(done) && hint("Done means acked, pushed, discarded, cancelled, filtered out or skipped by a seek."),
          ]
        : empty("No subscription that you can see has this message."),
  );
  return element;
}

/** Each part loads by itself, so that the answer never waits for the rest. @param {Visit} visit @param {string} topic @param {string} messageId */
function findings({ params, signal }, topic, messageId) {
  const message = { topic, messageId };
  const asked = { ...message, unresolvedSince: params.get("since") || undefined };
  const [story, rest] = [h("div"), h("div", { class: "stack" })];
  /** @type {Responses["Lookup"] | undefined} */
  let found;
  let kept = false;
  /** @type {PushDelivery[]} */
  let deliveries = [];
  const tell = () =>
    found &&
    show(story, section("Timeline", hint(literal(messageId), ` in ${topic}`), timeline(found.attempts, deliveries, found.finding)));

  const listPushes = () =>
    call("ListPushDeliveries", { ...message, pageSize: deliveriesPerPage, pageToken: params.get("page") ?? "" }, { signal });
  /** @param {Responses["ListPushDeliveries"]} page */
  function pushes(page) {
    ({ deliveries } = page);
    tell();
    return deliveries.length > 0 && section("Push deliveries", null, deliveryTable(deliveries, false), pager(page.nextPageToken));
  }

  /** A dead letter or a scheduled message outlives its topic's memory of the id. @param {Standing[]} all */
  function noteStandings(all) {
    const changed = kept !== all.length > 0;
    kept = all.length > 0;
    if (changed && found?.finding.holding === "HOLDING_NOT_STORED_YET") refreshAll();
  }

  const lookup = live(
    signal,
    // Only a standing from before the lookup counts. A later one may be of a message that has just been stored.
    async () => ({ keptBefore: kept, ...(await call("Lookup", asked, { signal })) }),
    (latest) => {
      found = latest;
      tell();
      if (!rest.hasChildNodes())
        rest.append(
          section("On each subscription", null, standings(signal, message, noteStandings)),
          live(signal, listPushes, pushes).element,
        );
      if (latest.keptBefore && found.finding.holding === "HOLDING_NOT_STORED_YET") return keptBySubscription();
      return answer(found.finding, actions(button("Resolve…", () => askToResolve([asked]), "primary")));
    },
  );
  lookup.element.setAttribute("aria-live", "polite");
  return [lookup.element, story, rest];
}

/** @param {Visit} visit @returns {Page} */
export function findPage(visit) {
  const [topic, id] = [visit.params.get("topic"), visit.params.get("id")];
  return {
    title: "Find a message",
    content: [
      heading("Could the broker be holding this message?"),
      searchForm(visit),
      topic && id
        ? findings(visit, topic, id)
        : empty(
            "Give a topic and the id that the producer chose.",
            "Looking changes nothing. The time of the first attempt matters only if the topic may have forgotten the id since.",
          ),
    ],
  };
}
