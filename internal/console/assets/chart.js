// A line chart over time, which can be read with the pointer or the arrow keys.

import { h, show, svg } from "./dom.js";
import { clock, count } from "./format.js";
import { linear } from "./scale.js";

/** @typedef {import("./scale.js").Scale} Scale */

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {Tone} tone
 * @property {(sample: Sample) => number | undefined} value
 * @property {(sample: Sample) => number} [events] For what is rare: it is marked and counted, since its line would lie flat.
 */

/** The drawing's own units. It is stretched to fit. */
const [width, height] = [1000, 100];

/** A sample without a value breaks the line. @param {({x: string, y: string} | undefined)[]} points */
const pathOf = (points) => points.map((point, i) => (point ? `${points[i - 1] ? "L" : "M"}${point.x} ${point.y}h0` : "")).join("");

/** @param {{title: string, series: Series[], format: (value: number) => string, scaleFor?: (most: number) => Scale}} options */
export function chart({ title, series, format, scaleFor = linear }) {
  const element = h("figure", { class: "card chart", tabindex: 0, "aria-label": title });
  /** @type {Sample[]} */
  let samples = [];
  let [from, to] = [0, 1];
  /** The sample being read, if not the latest. @type {Sample | undefined} */
  let chosen;

  const x = (/** @type {Sample} */ sample) => (((sample.at - from) / (to - from)) * width).toFixed(1);

  /** @param {Series} one @param {Scale} scale */
  function line({ tone, value, events }, scale) {
    const y = (/** @type {number} */ amount) => height * (1 - scale.share(amount));
    if (events) {
      const marks = samples
        .filter(events)
        .map((sample) => `M${x(sample)} ${height}V${Math.min(tone === "doubt" ? 84 : 92, y(value(sample) ?? 0))}`);
      return svg("path", { class: `marks ${tone}`, d: marks.join("") });
    }
    const points = samples.map((sample) => {
      const amount = value(sample);
      return amount === undefined ? undefined : { x: x(sample), y: y(amount).toFixed(1) };
    });
    return svg("path", { class: tone, d: pathOf(points) });
  }

  /** @param {Series} one */
  function legend({ name, tone, value, events }) {
    const sample = chosen ?? samples.at(-1);
    const amount = sample && value(sample);
    const total = events && (chosen ? [chosen] : samples).reduce((sum, each) => sum + events(each), 0);
    const text = total !== undefined ? count(total) : amount === undefined ? "–" : format(amount);
    return h("li", {}, h("span", { class: `swatch ${tone}` }), `${name} `, h("strong", {}, text), events && !chosen && " in all");
  }

  function draw() {
    const scale = scaleFor(Math.max(0, ...series.flatMap(({ value }) => samples.map((sample) => value(sample) ?? 0))));
    show(element, [
      h("figcaption", {}, h("h2", {}, title), chosen && h("span", { class: "hint" }, `at ${clock(chosen.at)}`)),
      h("ul", { class: "legend" }, series.map(legend)),
      h(
        "div",
        { class: "plot" },
        h(
          "div",
          { class: "scale" },
          scale.ticks.map((value) => h("span", {}, value ? format(value) : "0")),
        ),
        svg(
          "svg",
          { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" },
          svg("path", { class: "grid", d: [0, height / 2, height].map((y) => `M0 ${y}H${width}`).join("") }),
          series.map((one) => line(one, scale)),
          svg("path", { class: "cursor", d: chosen ? `M${x(chosen)} 0V${height}` : "" }),
        ),
        h(
          "div",
          { class: "times" },
          samples.length ? [h("span", {}, clock(from)), h("span", {}, `${clock(to)} UTC`)] : "Waiting for the first sample…",
        ),
      ),
    ]);
  }

  /** @param {Sample | undefined} sample */
  function choose(sample) {
    chosen = sample;
    draw();
  }

  element.onpointermove = ({ clientX }) => {
    const box = element.querySelector("svg")?.getBoundingClientRect();
    if (box) choose(samples.find((sample) => sample.at >= from + ((clientX - box.left) / box.width) * (to - from)));
  };
  element.onpointerleave = () => choose(undefined);
  element.onblur = () => choose(undefined);
  element.onkeydown = ({ key }) => {
    const place = chosen ? samples.indexOf(chosen) : samples.length;
    if (key === "ArrowLeft") choose(samples[Math.max(0, place - 1)]);
    if (key === "ArrowRight") choose(samples[place + 1]);
  };
  draw();

  /** @param {Sample[]} latest */
  function update(latest) {
    samples = latest;
    to = samples.at(-1)?.at ?? 1;
    from = Math.min(samples[0]?.at ?? 0, to - 1000);
    draw();
  }
  return { element, update };
}
