// Paging of the lists under Needs attention, which are short while all three share the page.

import { h } from "./dom.js";
import { address, here, pager } from "./parts.js";

/** @param {string} tab */
export function pagingOf(tab) {
  const { params } = here();
  const alone = params.get("tab") === tab;
  /** @param {string} next The token of the next page. */
  const links = (next) => (alone ? pager(next) : next && h("p", {}, h("a", { href: address("attention", { tab }) }, "Show more")));
  return { pageSize: alone ? 50 : 5, pageToken: (alone && params.get("page")) || "", links };
}
