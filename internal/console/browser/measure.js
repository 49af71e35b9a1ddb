// Times each page with 100,000 dead letters and 1,000 subscriptions, until all its parts have loaded and been drawn.

import { launch, loaded } from "./browser.js";
import { numbered, startServer, until } from "./server.js";

const rounds = 9;
const subscriptions = Array.from({ length: 999 }, (_, i) => ({ name: `reader-${i}`, topic: "events" }));
const addresses = [
  "",
  "attention",
  "dead-letters?subscription=billing",
  "dead-letter?subscription=billing&id=order-99999",
  "subscription?name=billing",
  "find?topic=orders&id=order-99999",
  "find?topic=events&id=event-1",
];

/** Runs in the page. It returns the time of the first frame after everything has loaded. @returns {Promise<number>} */
const drawn = () =>
  new Promise((resolve) => {
    const watcher = new MutationObserver(() => {
      if (!document.querySelector("h1") || document.querySelector("[aria-busy]")) return;
      watcher.disconnect();
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
    });
    watcher.observe(document, { subtree: true, childList: true, attributes: true });
  });

/** @param {number[]} times */
function summary(times) {
  const sorted = times.toSorted((a, b) => a - b).map(Math.round);
  return `${sorted[sorted.length >> 1]} (${sorted.at(-1)})`;
}

const server = await startServer({
  topics: [{ name: "orders" }, { name: "events" }],
  subscriptions: [{ name: "billing", topic: "orders" }, ...subscriptions],
});
const browser = await launch();
try {
  await until(async () => (await server.run("status").catch(() => []))[0]?.ready);
  await server.publish("events", numbered("event", 20));
  await server.publish("orders", numbered("order", 100_000), "--expire-at", "2020-01-01T00:00:00Z");
  await until(async () => (await server.run("subscription show billing"))[0].state.deadLetters === "100000");
  await server.publish("orders", numbered("waiting", 100));
  const tab = await browser.newPage();
  await tab.addInitScript(`window.drawn = ${drawn}; window.firstDrawn = drawn()`);
  await tab.goto(server.url);
  await loaded(tab);
  const results = [];
  for (const address of addresses) {
    const [followed, opened] = /** @type {number[][]} */ ([[], []]);
    for (let round = 0; round < rounds; round++) {
      await tab.goto(`${server.url}#/find`);
      await tab.waitForTimeout(100);
      followed.push(
        await tab.evaluate(`(async (began) => { location.hash = "/${address}"; return (await drawn()) - began; })(performance.now())`),
      );
      await tab.reload({ waitUntil: "commit" });
      opened.push(await tab.evaluate("firstDrawn"));
      if (await tab.getByRole("alert").count()) throw new Error(`${address} shows an error`);
    }
    results.push({ page: `#/${address}`, "following a link, ms": summary(followed), "loading afresh, ms": summary(opened) });
  }
  console.table(results);
} finally {
  await Promise.all([browser.close(), server.stop()]);
}
