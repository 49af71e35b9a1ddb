// The bar at the top: where to go, who is signed in, and the theme.

import { h } from "./dom.js";
import { showKeys } from "./keys.js";
import { address, button, here, literal } from "./parts.js";
import { token } from "./token.js";

const themeKey = "waybill.theme.v1";
const root = document.documentElement;
root.dataset.theme = localStorage.getItem(themeKey) ?? "";

/** Switches to the other theme. Choosing the system's own goes back to following it. */
function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = other === system ? "" : other;
  localStorage.setItem(themeKey, root.dataset.theme);
}

/** Each place is the page that it leads to, and those that lie under it. */
const places = [
  { name: "Overview", pages: ["", "subscription"] },
  { name: "Find a message", pages: ["find"] },
  { name: "Needs attention", pages: ["attention", "dead-letters", "dead-letter"] },
  { name: "Publish", pages: ["publish"] },
];

/** @param {string | undefined} caller @param {() => void} signOut */
export function header(caller, signOut) {
  const link = (/** @type {typeof places[0]} */ { name, pages }) =>
    h("a", { href: address(pages[0]), "aria-current": pages.includes(here().page) && "page" }, name);
  return [
    h(
      "a",
      { class: "brand", href: address("") },
      h("img", { src: import.meta.resolve("./icon.svg"), alt: "", width: 24, height: 24 }),
      "Waybill",
    ),
    caller !== undefined && h("nav", { "aria-label": "Pages" }, places.map(link)),
    h(
      "div",
      { class: "tools" },
      caller && h("span", { class: "caller" }, literal(caller)),
      caller && token() && button("Sign out", signOut),
      h("button", { type: "button", class: "needs-keyboard", onclick: showKeys }, "Keys"),
      button("Theme", switchTheme),
    ),
  ];
}
