// Needs attention: all that waits for an operator, or one kind of it.

import { allSubscriptions } from "./api.js";
import { deadLetterSummary } from "./dead-letters.js";
import { h } from "./dom.js";
import { live } from "./live.js";
import { parkedList } from "./parked.js";
import { address, heading, section } from "./parts.js";
import { unresolvedList } from "./unresolved.js";

/** @param {Visit} visit */
const deadLetterList = ({ signal }) => live(signal, () => allSubscriptions(signal), deadLetterSummary).element;

const kinds = [
  { tab: "unresolved", title: "Unresolved publishes", list: unresolvedList },
  { tab: "dead-letters", title: "Dead letters", list: deadLetterList },
  { tab: "parked", title: "Parked push deliveries", list: parkedList },
];

/** @param {Visit} visit @returns {Page} */
export function attentionPage(visit) {
  const chosen = kinds.find(({ tab }) => tab === visit.params.get("tab"));
  const link = (/** @type {{tab: string, title: string}} */ { tab, title }) =>
    h("a", { href: address("attention", { tab }), "aria-current": tab === (chosen?.tab ?? "") && "true" }, title);
  return {
    title: chosen?.title ?? "Needs attention",
    content: [
      heading("Needs attention", h("nav", { class: "choices", "aria-label": "Kinds" }, [{ tab: "", title: "All" }, ...kinds].map(link))),
      (chosen ? [chosen] : kinds).map(({ title, list }) => section(title, null, list(visit))),
    ],
  };
}
