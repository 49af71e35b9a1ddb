// The overview's charts, fed from the server's history.

import { call, now } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { compact, duration } from "./format.js";
import { live } from "./live.js";
import { addressWith, hint } from "./parts.js";
import { linearTime, logarithmic } from "./scale.js";

const ranges = [5, 15, 60];

/** @param {"confirmed" | "rejected" | "ambiguous" | "settled"} outcome */
const rate = (outcome) => (/** @type {Sample} */ sample) => sample[outcome] / sample.seconds;

const makeCharts = () => [
  chart({
    title: "Outcomes",
    format: (value) => `${compact(value)}/s`,
    series: [
      { name: "Confirmed", tone: "good", value: rate("confirmed") },
      { name: "Settled", tone: "info", value: rate("settled") },
      { name: "Ambiguous", tone: "doubt", value: rate("ambiguous"), events: (sample) => sample.ambiguous },
      { name: "Rejected", tone: "bad", value: rate("rejected"), events: (sample) => sample.rejected },
    ],
  }),
  chart({
    title: "Latency",
    format: duration,
    scaleFor: logarithmic,
    series: [
      { name: "Publish p50", tone: "good", value: (sample) => sample.publishP50 },
      { name: "Publish p99", tone: "info", value: (sample) => sample.publishP99 },
      { name: "Settle p99", tone: "plain", value: (sample) => sample.settleP99 },
    ],
  }),
  chart({
    title: "Backlog",
    format: compact,
    series: [
      { name: "Unsettled", tone: "info", value: (sample) => sample.backlog },
      { name: "In flight", tone: "plain", value: (sample) => sample.inFlight },
    ],
  }),
  chart({
    title: "Oldest unsettled",
    format: duration,
    scaleFor: linearTime,
    series: [{ name: "Age", tone: "info", value: (sample) => sample.oldestAge }],
  }),
];

/** @param {Visit} visit */
export function charts({ params, signal }) {
  const minutes = ranges.find((range) => String(range) === params.get("minutes")) ?? 15;
  const all = makeCharts();
  /** @type {Sample[]} */
  let samples = [];

  async function load() {
    const since = Math.round(now() - minutes * 60_000);
    const after = Math.max(since, samples.at(-1)?.at ?? 0);
    const fresh = await call("GetHistory", { after }, { signal });
    samples = [...samples.filter(({ at }) => at > since && at <= after), ...fresh.samples];
    for (const { update } of all) update(samples);
  }

  const choice = (/** @type {number} */ range) =>
    h("a", { href: addressWith({ minutes: String(range) }), "aria-current": range === minutes && "true" }, duration(range * 60));
  const caption = () =>
    h(
      "div",
      { class: "heading" },
      hint("Outcomes and latency are this instance’s. Backlog and age cover every subscription."),
      h("nav", { class: "choices", "aria-label": "Time range" }, ranges.map(choice)),
    );
  return [
    live(signal, load, caption).element,
    h(
      "div",
      { class: "charts" },
      all.map(({ element }) => element),
    ),
  ];
}
