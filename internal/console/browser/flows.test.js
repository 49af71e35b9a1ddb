// What an operator does, against a real server.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, test } from "node:test";
import axe from "axe-core";
import { agree, launch, loaded, open, press, row, sees } from "./browser.js";
import { listen, numbered, startNetwork, startServer, until } from "./server.js";

let [hookHangsUp, hookCalls] = [true, 0];
const hook = await listen((request, response) =>
  request.resume().on("end", () => {
    hookCalls++;
    if (hookHangsUp) response.destroy();
    else response.end();
  }),
);
const names = ["find", "dead", "bulk", "text", "seek", "test", "look"];
const server = await startServer({
  topics: [
    ...names.map((name) => ({ name })),
    { name: "full", max_messages: 1 },
    { name: "pushed" },
    { name: "brief", retention: "1s", retry_window: "1s" },
  ],
  subscriptions: [
    ...names.map((name) => ({ name: `${name}-sub`, topic: name })),
    { name: "brief-sub", topic: "brief" },
    { name: "hook-sub", topic: "pushed", push: { provider: "shop" } },
  ],
  providers: [{ name: "shop", type: "webhook", url: hook.url, secret_env: "HOOK_SECRET", receiver_deduplicates: false }],
  push: { allow_networks: ["127.0.0.1/32"] },
});
const browser = await launch();
after(() => Promise.all([browser.close(), server.stop(), hook.stop()]));
await server.publish("full", numbered("filler", 1));

/** @param {import("node:test").TestContext} t @param {string} address */
const visit = (t, address) => open(t, browser, `${server.url}#/${address}`);

/** A refused retry leaves the earlier doubt, and puts it on record. @param {string} id */
async function leaveInDoubt(id) {
  const [result] = await server.run(`publish full --id ${id} --data x --attempts 1 --unresolved-since ${new Date().toISOString()}`);
  assert.equal(result.completion, "PUBLISH_COMPLETION_AMBIGUOUS");
}

/** @param {string} topic @param {object[]} messages @param {string} reason */
async function deadLetter(topic, messages, reason) {
  await server.publish(topic, messages);
  const deliveries = await server.run(`receive ${topic}-sub --max ${messages.length} --wait 30s`);
  await server.run(["settle", "dead-letter", `--reason=${reason}`, ...deliveries.map(({ receipt }) => receipt)]);
}

/** @param {string} name */
const stateOf = async (name) => (await server.run(`subscription show ${name}`))[0].state;

test("a message is found from the keyboard, with its answer, attempts and standing", async (t) => {
  await server.publish("find", [{ id: "order 1/ä&#?", text: "lamp" }]);
  await server.publish("find", [{ id: "order 1/ä&#?", text: "chair" }]);
  const tab = await visit(t, "");
  await loaded(tab);
  await tab.keyboard.press("/");
  await sees(tab, "Give a topic");
  await tab.keyboard.type("find");
  await tab.keyboard.press("Tab");
  await tab.keyboard.type("order 1/ä&#?\n");
  await sees(tab, "Yes. The broker holds this message.");
  await sees(row(tab, "find-sub"), "queued");
  assert.deepEqual(await tab.locator(".timeline > li strong .badge").allTextContents(), ["confirmed", "rejected"]);
  await sees(tab, "ID_CONFLICT");
  await sees(await open(t, browser, tab.url()), "Yes. The broker holds this message.");

  await tab.goto(`${server.url}#/find?topic=find&id=other`);
  await sees(tab, "Not now, but a delayed attempt could still store it.");
  await tab.goto(`${server.url}#/find?topic=missing&id=other`);
  await sees(tab.getByRole("alert"), "missing");
});

test("a dead letter is found after its topic has forgotten the id", async (t) => {
  await deadLetter("brief", numbered("old", 1), "kept");
  await until(async () => (await server.run("topic show brief"))[0].state.horizon);
  const tab = await visit(t, "find?topic=brief&id=old-1");
  await sees(tab, "Yes. A subscription still holds this message.");
  await sees(row(tab, "brief-sub"), "dead letter");
});

test("unresolved publishes are resolved only after a question", async (t) => {
  for (const { id } of numbered("doubt", 7)) await leaveInDoubt(id);
  const tab = await visit(t, "attention");
  await press(row(tab, "doubt-1"), "Resolve…");
  await tab.keyboard.press("Enter");
  await tab.getByRole("dialog").waitFor({ state: "detached" });
  assert.equal((await server.run("unresolved")).length, 7);

  await press(row(tab, "doubt-1"), "Resolve…");
  await agree(tab, "This cannot be undone.", "Resolve");
  await sees(tab, "is withdrawn");
  await press(tab, "Resolve all…");
  await agree(tab, "Resolve 6 publishes?", "Resolve");
  await sees(tab, "0 held, 6 withdrawn, 0 still unknown.");
  await sees(tab, "No publish is in doubt.");
  await tab.goto(`${server.url}#/find?topic=full&id=doubt-1`);
  await sees(tab, "No. The broker does not hold this message, and never can.");
  await sees(tab, "may have been transmitted");
});

test("dead letters are paged, inspected, redriven and discarded", async (t) => {
  await deadLetter("dead", numbered("bad", 30), "card declined");
  const tab = await visit(t, "attention");
  await row(tab, "dead-sub").getByRole("link", { name: "Inspect" }).click();
  await tab.getByRole("link", { name: "Next page" }).click();
  await tab.getByRole("link", { name: "bad-30" }).click();
  await sees(tab.locator("pre"), "item 30");
  await sees(tab, "card declined");
  await press(tab, "Discard…");
  await agree(tab, "This cannot be undone.", "Discard");
  await sees(tab, "29 dead letters");

  await tab.getByLabel("Select bad-2", { exact: true }).check();
  await tab.getByLabel("Select bad-3", { exact: true }).check();
  await press(tab, "Redrive selected…");
  await agree(tab, "Redrive 2 dead letters of dead-sub?", "Redrive");
  await sees(tab, "27 dead letters");
  assert.deepEqual(
    (await server.run("subscription peek dead-sub")).map(({ stored }) => stored.message.id),
    ["bad-2", "bad-3"],
  );

  await press(tab, "Discard all…");
  await agree(tab, "Discard all 27 dead letters of dead-sub?", "Discard");
  await sees(tab, "Discarded 27 dead letters");
  await sees(tab, "No dead letters.");
});

test("a bulk action shows its progress", async (t) => {
  await server.publish("bulk", numbered("late", 6000), "--expire-at", "2020-01-01T00:00:00Z");
  await until(async () => (await stateOf("bulk-sub")).deadLetters === "6000");
  const tab = await visit(t, "dead-letters?subscription=bulk-sub");
  await press(tab, "Redrive all…");
  const shown = await tab.getByRole("dialog").evaluateHandle((dialog) => {
    /** @type {string[]} */
    const texts = [];
    new MutationObserver(() => texts.push(dialog.textContent ?? "")).observe(dialog, {
      subtree: true,
      childList: true,
      characterData: true,
    });
    return texts;
  });
  await agree(tab, "all 6,000 dead letters", "Redrive");
  await sees(tab, "Redrove 6,000 dead letters");
  assert.match((await shown.jsonValue()).join(), /5,000 of 6,000 done/);
});

test("ids, payloads and reasons stay text", async (t) => {
  const markup = `<img src=x onerror="document.title='run'"><b>bold</b>`;
  const data = Buffer.from([0xff, 0, 1, 0xfe]);
  await deadLetter(
    "text",
    [
      { id: `${markup}\u202e `, text: markup, contentType: "text/html", attributes: { [markup]: markup } },
      { id: "binary", data: data.toString("base64") },
    ],
    markup,
  );
  const tab = await visit(t, "dead-letters?subscription=text-sub");
  await tab.getByRole("link", { name: "U+202EU+0020" }).click();
  assert.equal(await tab.locator("pre").textContent(), markup);
  assert.equal(await tab.locator(".answer").textContent(), markup);
  assert.equal(await tab.locator("main img, main b").count(), 0);
  await tab.getByRole("link", { name: "U+202EU+0020" }).click();
  await sees(tab, "Yes. The broker holds this message.");

  await tab.goto(`${server.url}#/dead-letter?subscription=text-sub&id=binary`);
  await sees(tab, "ff 00 01 fe");
  const [download] = await Promise.all([tab.waitForEvent("download"), press(tab, "Download the data")]);
  assert.deepEqual(await readFile(await download.path()), data);
});

test("parked push deliveries are marked or sent again", async (t) => {
  await server.publish("pushed", numbered("parcel", 4));
  await until(async () => (await stateOf("hook-sub")).parked === "4");
  hookHangsUp = false;
  const tab = await visit(t, "attention?tab=parked");
  await press(row(tab, "parcel-1"), "Resend…");
  await agree(tab, "the receiver gets it twice", "Resend");
  await until(() => hookCalls === 5);
  await press(row(tab, "parcel-2"), "Not delivered…");
  await agree(tab, "becomes a dead letter", "Mark not delivered");
  await row(tab, "parcel-2").waitFor({ state: "detached" });
  await press(tab, "Mark all delivered…");
  await agree(tab, "2 deliveries", "Mark delivered");
  await sees(tab, "No push delivery is parked.");
  assert.equal((await stateOf("hook-sub")).deadLetters, "1");
  assert.equal(hookCalls, 5);

  await tab.goto(`${server.url}#/find?topic=pushed&id=parcel-1`);
  await sees(tab.locator(".timeline"), /^accepted$/);
  assert.deepEqual(await tab.locator(".timeline > li strong .badge").allTextContents(), ["confirmed", "ambiguous", "accepted"]);
  await sees(tab, "Sent again");
  await sees(tab, "may arrive twice");
});

test("a subscription is paused, resumed, peeked at and moved", async (t) => {
  await server.publish("seek", numbered("step", 3));
  const tab = await visit(t, "");
  await tab.getByLabel("Filter subscriptions").fill("seek");
  await row(tab, "find-sub").waitFor({ state: "detached" });
  assert.match(tab.url(), /subscriptions=seek/);
  await press(row(tab, "seek-sub"), "Pause");
  await sees(row(tab, "seek-sub"), "paused");
  assert.equal((await stateOf("seek-sub")).paused, true);
  assert.equal(await tab.locator(":focus").textContent(), "Resume");

  await tab.getByRole("link", { name: "seek-sub" }).click();
  await press(row(tab, "step-2"), "View");
  await agree(tab, "item 2", "Close");
  await press(tab, "Resume");
  await sees(tab, /^active$/);
  await press(tab, "Seek…");
  await tab.getByLabel("Go on from").fill("2030-02-30");
  await agree(tab, "is skipped", "Seek");
  await sees(tab, "Give a sequence");
  await tab.getByLabel("Go on from").fill("3");
  await agree(tab, "is skipped", "Seek");
  await row(tab, "step-1").waitFor({ state: "detached" });
  assert.equal((await stateOf("seek-sub")).backlog, "1");
  await press(tab, "Seek…");
  await tab.getByLabel("Go on from").fill("2020-01-01 00:00");
  await agree(tab, "delivered again", "Seek");
  await row(tab, "step-1").waitFor();
});

test("the overview shows durability, providers and charts with a past", async (t) => {
  const tab = await visit(t, "");
  await sees(tab, "synced to one node’s disk");
  await row(tab, "webhook").waitFor();
  const outcomes = tab.getByRole("figure", { name: "Outcomes" });
  await sees(outcomes, /UTC/);
  await outcomes.locator('path.good[d*="L"]').waitFor({ state: "attached" });
  await outcomes.press("ArrowLeft");
  await sees(outcomes, /^at \d\d:\d\d:\d\d$/);
});

test("a test message shows its outcome", async (t) => {
  const tab = await visit(t, "publish?topic=test");
  await tab.getByLabel("Message id").fill("plain");
  await tab.getByLabel("Data").fill("grüße 🌍");
  await tab.getByLabel("Attributes").fill("a=b=c\n");
  await press(tab, "Publish");
  await sees(tab, "Confirmed.");
  const [{ message }] = await server.run("receive test-sub --ack");
  assert.deepEqual([Buffer.from(message.data, "base64").toString(), message.attributes], ["grüße 🌍", { a: "b=c" }]);
  await tab.getByLabel("Data").fill("other");
  await press(tab, "Publish");
  await sees(tab, "Rejected.");
  await sees(tab, "ID_CONFLICT");
});

/** @param {import("node:test").TestContext} t @param {string} address */
async function visitThroughNetwork(t, address) {
  const network = await startNetwork(server.url);
  t.after(network.stop);
  const tab = await open(t, browser, `${network.url}#/${address}`);
  await loaded(tab);
  return { tab, network };
}

test("a lost response is ambiguous until a retry confirms it", async (t) => {
  const { tab, network } = await visitThroughNetwork(t, "publish?topic=test");
  network.lose = (path) => (path.endsWith("Publish") ? "response" : undefined);
  await press(tab, "Publish");
  await sees(tab, "Ambiguous. The broker may hold this message.");
  network.lose = () => undefined;
  await tab.reload();
  await sees(tab, "never learned the outcome");
  await press(tab, "Retry with the same id");
  await sees(tab, "An earlier attempt had stored it");
  assert.equal((await stateOf("test-sub")).backlog, "1");
});

test("a lost response is asked for again without the operator", async (t) => {
  const { tab, network } = await visitThroughNetwork(t, "publish?topic=test");
  let lost = 0;
  network.lose = (path) => (path.endsWith("Publish") && lost++ === 0 ? "response" : undefined);
  await press(tab, "Publish");
  await sees(tab, "An earlier attempt had stored it");
});

test("a refused retry does not turn doubt into a rejection", async (t) => {
  const { tab, network } = await visitThroughNetwork(t, "publish?topic=full");
  let lost = 0;
  network.lose = (path) => (path.endsWith("Publish") && lost++ === 0 ? "response" : undefined);
  await press(tab, "Publish");
  await sees(tab, "TOPIC_FULL");
  await sees(tab, "Ambiguous.");
  await press(tab, "Resolve…");
  await agree(tab, "withdrawn", "Resolve");
  await sees(tab, "No. The broker does not hold this message, and never can.");
});

test("a page says when it is out of date, and recovers", async (t) => {
  const { tab, network } = await visitThroughNetwork(t, "subscription?name=find-sub");
  network.lose = () => "request";
  await sees(tab, "The server cannot be reached.");
  await sees(tab, "What follows is from");
  await press(tab, "Pause");
  await agree(tab, "It may have taken effect", "Close");
  network.lose = () => undefined;
  await tab.getByRole("alert").first().waitFor({ state: "detached" });
});

test("another site cannot make a change", async (t) => {
  const site = await listen((_, response) => response.end("<title>Another site</title>"));
  t.after(site.stop);
  const tab = await browser.newPage();
  t.after(() => tab.close());
  await tab.goto(site.url);
  await tab.evaluate(
    (url) => fetch(url, { method: "POST", mode: "no-cors", body: '{"name":"look-sub"}' }).catch(() => {}),
    `${server.url}api/PauseSubscription`,
  );
  assert.ok(!(await stateOf("look-sub")).paused);
});

test("every page is accessible, and fits, in light on a desk and in dark on a phone", async (t) => {
  const id = "w".repeat(256);
  await deadLetter("look", [{ id, text: "y".repeat(2000) }], "z".repeat(500));
  await leaveInDoubt(id);
  const addresses = [
    "",
    "attention",
    `find?topic=look&id=${id}`,
    "dead-letters?subscription=look-sub",
    `dead-letter?subscription=look-sub&id=${id}`,
    "subscription?name=seek-sub",
    "publish",
    "nowhere",
  ];
  for (const [colorScheme, width] of /** @type {const} */ ([
    ["light", 1280],
    ["dark", 360],
  ])) {
    const tab = await open(t, browser, server.url, { colorScheme, viewport: { width, height: 800 } });
    for (const address of addresses) {
      await tab.goto(`${server.url}#/${address}`);
      await tab.reload();
      await loaded(tab);
      assert.ok((await tab.evaluate(() => document.documentElement.scrollWidth)) <= width, `${address} is wider than ${width}`);
      await tab.evaluate(axe.source);
      /** @type {axe.AxeResults} */
      const { violations } = await tab.evaluate("axe.run({preload: false})");
      assert.deepEqual(
        violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`),
        [],
        `${address} in ${colorScheme}`,
      );
    }
  }
});
