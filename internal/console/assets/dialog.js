// Asks before an action, shows its progress, and reports how it ended.

import { asCallError } from "./api.js";
import { byId, h, show } from "./dom.js";
import { count } from "./format.js";
import { refreshAll } from "./live.js";
import { actions, button, form, hint, trouble } from "./parts.js";

const noticeMs = 10_000;
const parallelCalls = 4;

/** @param {Child} content */
export function notify(content) {
  /** @type {HTMLElement} */
  const notice = h(
    "div",
    { class: "notice" },
    h("p", {}, content),
    button("Dismiss", () => notice.remove()),
  );
  byId("notices").replaceChildren(notice);
  setTimeout(() => notice.remove(), noticeMs);
}

/** @param {string} title @param {Child[]} content */
export function openDialog(title, ...content) {
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title), content);
  dialog.onclose = () => {
    dialog.remove();
    if (document.activeElement === document.body) byId("main").focus({ preventScroll: true });
  };
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** @param {unknown} cause */
function failure(cause) {
  const error = asCallError(cause);
  return trouble(error, !error.refused && "It may have taken effect all the same. Look before you repeat it.");
}

/** Runs an action that needs no question, or the look-up that comes before one. @param {() => Promise<Child>} run */
export async function act(run) {
  try {
    const report = await run();
    if (report) notify(report);
  } catch (error) {
    const dialog = openDialog("It did not finish", failure(error), actions(button("Close", () => dialog.close())));
  }
  refreshAll();
}

/** @typedef {{signal: AbortSignal, progress: (done: number, total: number) => void}} Run */

/**
 * Says what an action will do, and runs it if the operator agrees. Cancel has the focus, so a stray Enter does nothing.
 * @param {{title: string, body: Child, verb: string, danger?: boolean, run: (run: Run) => Promise<Child>}} action
 */
export function ask({ title, body, verb, danger, run }) {
  const stop = new AbortController();
  const state = h("div", { class: "stack", "aria-live": "polite" });
  const cancel = button("Cancel", () => dialog.close());
  const confirm = h("button", { class: danger ? "danger solid" : "primary" }, verb);
  let reached = "";

  /** @type {Run["progress"]} */
  function progress(done, total) {
    reached = `${count(done)} of ${count(total)} done.`;
    show(state, [h("progress", { max: total, value: done, "aria-label": "Progress" }), hint(reached)]);
  }

  async function start() {
    confirm.disabled = true;
    cancel.textContent = "Stop";
    cancel.focus();
    show(state, h("progress", { "aria-label": "Progress" }));
    try {
      notify(await run({ signal: stop.signal, progress }));
      dialog.close();
    } catch (error) {
      if (stop.signal.aborted) notify(`Stopped. ${reached} The step under way may still take effect.`);
      show(state, [failure(error), reached && hint(reached)]);
      cancel.textContent = "Close";
      // Only a refusal leaves things as the question described them.
      confirm.disabled = !asCallError(error).refused;
    }
    refreshAll();
  }

  const dialog = openDialog(title, form("stack", start, body, state, actions(cancel, confirm)));
  dialog.addEventListener("close", () => stop.abort());
  (dialog.querySelector("input") ?? cancel).focus();
}

/**
 * Works through a list, a few at a time, and stops at the first failure.
 * @template Item, Result
 * @param {Item[]} items @param {Run} run @param {(item: Item) => Promise<Result>} work
 */
export async function each(items, { progress }, work) {
  /** @type {Result[]} */
  const results = [];
  const waiting = items.toReversed();
  async function worker() {
    for (let item = waiting.pop(); item; item = waiting.pop()) {
      results.push(
        await work(item).catch((error) => {
          waiting.length = 0;
          throw error;
        }),
      );
      progress(results.length, items.length);
    }
  }
  const workers = Array.from({ length: parallelCalls }, worker);
  await Promise.allSettled(workers);
  await Promise.all(workers);
  return results;
}
