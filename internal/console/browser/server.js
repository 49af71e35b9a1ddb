// Runs the waybill binary that the variable WAYBILL names, and a network in front of it that can lose answers.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer, request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

const binary = process.env.WAYBILL ?? "waybill";

/** @param {string[]} args @param {string} input @returns {Promise<any[]>} Each line that it printed. */
function waybill(args, input = "") {
  return new Promise((resolve, reject) => {
    const child = execFile(binary, [...args, "--json"], { maxBuffer: 1 << 28 }, (error, output) => {
      // 3 and 4 are outcomes.
      if (error && error.code !== 3 && error.code !== 4) reject(error);
      else
        resolve(
          output
            .split("\n")
            .filter(Boolean)
            .map((line) => JSON.parse(line)),
        );
    });
    child.stdin?.on("error", () => {}).end(input);
  });
}

/** @param {object} config */
export async function startServer(config) {
  const directory = await mkdtemp(join(tmpdir(), "waybill-console-"));
  const file = join(directory, "waybill.yaml");
  await writeFile(file, JSON.stringify({ listen: "127.0.0.1:0", http: "127.0.0.1:0", data: "data", log_format: "json", ...config }));
  const secret = `whsec_${btoa(crypto.randomUUID())}`;
  const child = spawn(binary, ["serve", "--config", file], {
    env: { ...process.env, HOOK_SECRET: secret },
    stdio: ["ignore", "ignore", "pipe"],
  });
  const closed = once(child, "close");
  /** @type {string[]} */
  const log = [];
  /** @type {{grpc: string, http: string}} */
  const addresses = await new Promise((resolve, reject) => {
    createInterface(child.stderr).on("line", (line) => {
      log.push(line);
      if (line.includes('"msg":"serving"')) resolve(JSON.parse(line));
    });
    closed.then(() => reject(new Error(log.join("\n"))), reject);
  });

  /** @param {string | string[]} command @param {string} [input] */
  const run = (command, input) => waybill([...(Array.isArray(command) ? command : command.split(" ")), "--server", addresses.grpc], input);
  return {
    address: addresses.http,
    url: `http://${addresses.http}/`,
    log,
    run,
    /** @param {string} topic @param {object[]} messages @param {string[]} flags */
    publish: (topic, messages, ...flags) =>
      run(["publish", topic, "--lines", "-", ...flags], messages.map((message) => JSON.stringify(message)).join("\n")),
    async stop() {
      child.kill("SIGKILL");
      await closed;
      await rm(directory, { recursive: true });
    },
  };
}

/** @param {import("node:http").RequestListener} listener */
export async function listen(listener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  return { url: `http://127.0.0.1:${port}/`, stop: () => server.close().closeAllConnections() };
}

/** @typedef {"request" | "response" | undefined} Loss */

/** A proxy that breaks the connection before a request or its response, as `lose` says. @param {string} target */
export async function startNetwork(target) {
  const network = {
    /** @type {(path: string) => Loss} */
    lose: () => undefined,
    ...(await listen((incoming, outgoing) => {
      const { url = "", method, headers } = incoming;
      const loss = network.lose(url);
      if (loss === "request") return outgoing.destroy();
      const forwarded = request(new URL(url, target), { method, headers }, (response) => {
        if (loss) response.resume().on("end", () => outgoing.destroy());
        else response.pipe(outgoing.writeHead(response.statusCode ?? 502, response.headers));
      });
      incoming.pipe(forwarded.on("error", () => outgoing.destroy()));
    })),
  };
  return network;
}

/** @param {string} prefix @param {number} count */
export const numbered = (prefix, count) => Array.from({ length: count }, (_, i) => ({ id: `${prefix}-${i + 1}`, text: `item ${i + 1}` }));

/** Repeats a check until it passes. @param {() => Promise<boolean> | boolean} check */
export async function until(check) {
  for (const deadline = Date.now() + 60_000; !(await check()); await new Promise((resume) => setTimeout(resume, 50))) {
    if (Date.now() > deadline) throw new Error(`it never came true: ${check}`);
  }
}
