// Keeps a part of a page up to date, and says so when it cannot.

import { asCallError, events, now } from "./api.js";
import { h, show } from "./dom.js";
import { clock } from "./format.js";
import { hint, trouble } from "./parts.js";

const intervalMs = 2000;
/** A load that is slow to answer is repeated less often, so that open tabs never weigh on a busy server. */
const restPerLoad = 30;
const maxRestMs = 15_000;

/**
 * Loads now, then at intervals while the tab is seen, and after every change.
 * @template Data
 * @param {AbortSignal} signal @param {() => Promise<Data>} load @param {(data: Data) => Child} render
 */
export function live(signal, load, render) {
  const problem = h("div");
  const content = h("div", { class: "stack" }, hint("Loading…"));
  const element = h("div", { class: "live", "aria-busy": "true" }, problem, content);
  /** @type {{data: Data, at: number} | undefined} */
  let latest;
  let [timer, turn] = [0, 0];

  const redraw = () => show(content, latest && render(latest.data));

  async function refresh() {
    clearTimeout(timer);
    if (signal.aborted || (document.hidden && latest)) return;
    const [mine, began] = [++turn, performance.now()];
    const outcome = await load().then((data) => ({ data }), asCallError);
    if (mine !== turn || signal.aborted) return;
    const failed = outcome instanceof Error;
    if (!failed) latest = { data: outcome.data, at: now() };
    else if (outcome.refused) latest = undefined;
    const asOf = latest && `What follows is from ${clock(latest.at)} UTC. `;
    show(problem, failed && trouble(outcome, !outcome.refused && [asOf, "Trying again…"]));
    element.classList.toggle("stale", failed);
    element.removeAttribute("aria-busy");
    redraw();
    // Each refusal goes into the audit log, and rights change only with a restart.
    if (failed && outcome.code === "PERMISSION_DENIED") return;
    const rest = failed ? 0 : Math.min(maxRestMs, restPerLoad * (performance.now() - began));
    timer = window.setTimeout(refresh, Math.max(intervalMs, rest));
  }

  events.addEventListener("changed", refresh, { signal });
  document.addEventListener("visibilitychange", refresh, { signal });
  refresh();
  return { element, redraw };
}

export const refreshAll = () => events.dispatchEvent(new Event("changed"));
