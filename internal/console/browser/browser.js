// Opens pages in headless Chromium. A page fails its test if it throws, breaks its policy or calls another origin.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Tab */

export const launch = () =>
  chromium.launch({
    executablePath: process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
  });

/**
 * @param {import("node:test").TestContext} t @param {import("playwright-core").Browser} browser
 * @param {string} url @param {import("playwright-core").BrowserContextOptions} options
 */
export async function open(t, browser, url, options = {}) {
  const context = await browser.newContext(options);
  /** @type {string[]} */
  const faults = [];
  context.on("weberror", (error) => faults.push(String(error.error())));
  context.on("console", (message) => /Content.Security.Policy|Trusted/i.test(message.text()) && faults.push(message.text()));
  context.on("request", (request) => new URL(request.url()).origin !== new URL(url).origin && faults.push(request.url()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  const tab = await context.newPage();
  await tab.goto(url);
  return tab;
}

/** @param {Tab | import("playwright-core").Locator} within @param {string | RegExp} text */
export const sees = (within, text) => within.getByText(text).first().waitFor();

/** @param {Tab | import("playwright-core").Locator} within @param {string} name */
export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();

/** Checks what the open dialog says, and agrees. @param {Tab} tab @param {string} says @param {string} verb */
export async function agree(tab, says, verb) {
  await sees(tab.getByRole("dialog"), says);
  await press(tab.getByRole("dialog"), verb);
}

/** @param {Tab} tab @param {string} name */
export const row = (tab, name) => tab.getByRole("row").filter({ has: tab.getByText(name, { exact: true }) });

/** Waits until every part of the page has loaded. @param {Tab} tab */
export async function loaded(tab) {
  await tab.locator("h1").waitFor();
  await tab.locator("[aria-busy]").first().waitFor({ state: "detached" });
}
