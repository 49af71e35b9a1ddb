// Signs the operator in, and shows the page that the address names.

import { asCallError, call, events } from "./api.js";
import { attentionPage } from "./attention.js";
import { deadLetterPage, deadLettersPage } from "./dead-letters.js";
import { byId, h, show } from "./dom.js";
import { findPage } from "./find.js";
import { header } from "./header.js";
import { listenForKeys } from "./keys.js";
import { overviewPage } from "./overview.js";
import { address, button, empty, heading, here, trouble } from "./parts.js";
import { publishPage } from "./publish.js";
import { signInPage } from "./sign-in.js";
import { subscriptionPage } from "./subscription.js";
import { followOtherTabs, setToken, shareToken, token } from "./token.js";

/** @type {Map<string, (visit: Visit) => Page>} */
const pages = new Map([
  ["", overviewPage],
  ["find", findPage],
  ["attention", attentionPage],
  ["dead-letters", deadLettersPage],
  ["dead-letter", deadLetterPage],
  ["subscription", subscriptionPage],
  ["publish", publishPage],
]);

/** @returns {Page} */
const missingPage = () => ({
  title: "No such page",
  content: [heading("No such page"), empty("The link may have been cut short.", h("a", { href: address("") }, "Go to the overview"))],
});

/** Empty without authentication, and undefined until the operator has signed in. @type {string | undefined} */
let caller;
let visit = new AbortController();

/** @param {(visit: Visit) => Page} page */
function display(page) {
  visit.abort();
  visit = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  const { title, content } = page({ params: here().params, signal: visit.signal });
  document.title = `${title} · Waybill`;
  show(byId("top"), header(caller, signOut));
  const main = byId("main");
  main.replaceChildren();
  show(main, content);
  scrollTo(0, 0);
  /** @type {HTMLElement} */ (main.querySelector("[data-focus]") ?? main).focus({ preventScroll: true });
}

function route() {
  if (caller !== undefined) display(pages.get(here().page) ?? missingPage);
}

/** Throws if the server does not accept the credential. */
async function enter() {
  ({ caller } = await call("GetSession"));
  route();
}

async function start() {
  const tried = token();
  caller = undefined;
  try {
    await enter();
  } catch (cause) {
    const error = asCallError(cause);
    // Another tab has sent its token meanwhile.
    if (tried !== token()) return;
    if (error.code === "UNAUTHENTICATED") display(() => signInPage(error, enter));
    else display(() => ({ title: "No connection", content: [heading("No connection"), trouble(error, button("Try again", start))] }));
  }
}

function signOut() {
  setToken("");
  shareToken();
  start();
}

events.addEventListener("unauthenticated", () => caller !== undefined && start());
addEventListener("hashchange", route);
byId("skip").onclick = () => byId("main").focus();
followOtherTabs(start);
listenForKeys();
start();
