// Keyboard shortcuts. None of them changes anything on the server.

import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { actions, address, button, here } from "./parts.js";

/** @param {string} page */
const goTo = (page) => () => location.assign(address(page));

function find() {
  if (here().page === "find") document.querySelector("input")?.select();
  else goTo("find")();
}

/** @param {1 | -1} step */
const moveBy = (step) => () => {
  const rows = [...document.querySelectorAll("tbody tr:has(a, summary)")];
  const current = rows.findIndex((row) => row.contains(document.activeElement));
  /** @type {HTMLElement | null | undefined} */ (rows[Math.max(0, current + step)]?.querySelector("a, summary"))?.focus();
};

const shortcuts = [
  { keys: "/", does: "Find a message", run: find },
  { keys: "g o", does: "Overview", run: goTo("") },
  { keys: "g a", does: "Needs attention", run: goTo("attention") },
  { keys: "g p", does: "Publish a test message", run: goTo("publish") },
  { keys: "j", does: "Next row", run: moveBy(1) },
  { keys: "k", does: "Previous row", run: moveBy(-1) },
  { keys: "← →", does: "Read the chart that has the focus" },
  { keys: "Esc", does: "Close a dialog, or leave a field" },
  { keys: "?", does: "This list", run: showKeys },
];

export function showKeys() {
  const line = (/** @type {typeof shortcuts[0]} */ { keys, does }) => [
    h(
      "dt",
      {},
      keys.split(" ").map((key) => h("kbd", {}, key)),
    ),
    h("dd", {}, does),
  ];
  const dialog = openDialog("Keys", h("dl", { class: "keys" }, shortcuts.map(line)), actions(button("Close", () => dialog.close())));
}

export function listenForKeys() {
  let previous = "";
  addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog")) return;
    if (target instanceof HTMLElement && target.matches("input:not([type=checkbox]), textarea, select")) {
      if (key === "Escape") target.blur();
      return;
    }
    const run = shortcuts.find(({ keys }) => keys === key || keys === `${previous} ${key}`)?.run;
    previous = key;
    if (!run) return;
    event.preventDefault();
    run();
  });
}
