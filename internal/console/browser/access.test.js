// Signing in.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { launch, open, press, row, sees } from "./browser.js";
import { startServer, until } from "./server.js";

const browser = await launch();
after(() => browser.close());

const shop = {
  topics: [{ name: "orders" }, { name: "payroll" }],
  subscriptions: [
    { name: "billing", topic: "orders" },
    { name: "audit", topic: "orders" },
  ],
};
const grants = [{ callers: ["*"], topics: { orders: ["inspect"] }, subscriptions: { billing: ["admin"], audit: ["subscribe"] } }];

test("a token signs in every tab, with its rights, and stays out of addresses and the log", async (t) => {
  const secret = crypto.randomUUID();
  const server = await startServer({
    ...shop,
    access: { grants, tokens: [{ name: "on-call", sha256: createHash("sha256").update(secret).digest("hex") }] },
  });
  t.after(server.stop);
  const tab = await open(t, browser, `${server.url}#/find?topic=orders&id=order-1`);
  /** @type {string[]} */
  const addresses = [];
  tab.context().on("request", (request) => addresses.push(request.url()));
  await tab.getByLabel("Token").fill("wrong");
  await press(tab, "Sign in");
  await sees(tab, "not one that this server knows");
  await tab.getByLabel("Token").fill(` ${secret} `);
  await tab.keyboard.press("Enter");
  await sees(tab, "Not now, but");

  const second = await tab.context().newPage();
  await second.goto(server.url);
  await press(row(second, "billing"), "Pause");
  await until(() => server.log.some((line) => /"audit".*PauseSubscription.*token:on-call/.test(line)));
  await press(row(second, "audit"), "Pause");
  await sees(second.getByRole("dialog"), "needs the right admin");
  await press(second, "Close");
  assert.equal(await second.getByText("payroll").count(), 0);

  assert.ok(![...addresses, tab.url(), ...server.log].join().includes(secret));
  assert.deepEqual(await tab.context().storageState(), { cookies: [], origins: [] });
  await press(second, "Sign out");
  await tab.getByLabel("Token").waitFor();
  await second.reload();
  await second.getByLabel("Token").waitFor();
});

test("a client certificate needs no signing in", async (t) => {
  const directory = await mkdtemp(join(tmpdir(), "waybill-console-"));
  t.after(() => rm(directory, { recursive: true }));
  const [certPath, keyPath] = [join(directory, "cert.pem"), join(directory, "key.pem")];
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=on-call -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", [...request.split(" "), "-out", certPath, "-keyout", keyPath], { stdio: "pipe" });
  const server = await startServer({
    ...shop,
    access: { grants, tls: { cert_file: certPath, key_file: keyPath, client_ca_file: certPath } },
  });
  t.after(server.stop);
  const origin = `https://${server.address}`;
  const tab = await open(t, browser, origin, { ignoreHTTPSErrors: true, clientCertificates: [{ origin, certPath, keyPath }] });
  await sees(tab, "cert:on-call");
  await row(tab, "billing").waitFor();
});
