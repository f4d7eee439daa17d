// Projects outside the checkout that install the package, and the servers and browser that run them.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cp, mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { createServer, request } from "node:http";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { promisify, stripVTControlCharacters } from "node:util";
import { freePort, REAL_MODEL, startSamebit } from "../../scripts/programs.mjs";
import { ROOT } from "../../scripts/site.mjs";
import { postSlowly, until } from "../js/support.mjs";

/** What every example asks. */
export const QUESTION = { messages: [{ role: "user", content: "What is the capital of France?" }], temperature: 0 };

const LOCAL_FETCH = `const { fetch } = globalThis;
  globalThis.fetch = async (...args) =>
    new URL(args[0].url ?? args[0]).hostname === "127.0.0.1" ? fetch(...args) : Promise.reject(new TypeError("offline"));`;
/** Keeps a Node program's `fetch` on this machine. Even with no telemetry, Next.js would ask for its newer versions. */
export const OFFLINE = {
  NEXT_TELEMETRY_DISABLED: "1",
  NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(LOCAL_FETCH)}`,
};

/** The first choice of the native engine's reply to each request. */
export async function nativeChoices(model, ...requests) {
  const server = await startSamebit([model, "--route", "cpu"]);
  const replies = await Promise.all(requests.map((body) => postSlowly(`${server.url}/v1/chat/completions`, body)));
  await server.stop();
  return replies.map(({ choices }) => choices[0]);
}

export async function temporaryFolder(after) {
  const folder = await mkdtemp(join(tmpdir(), "samebit-"));
  after(() => rm(folder, { recursive: true, force: true, maxRetries: 3 }));
  return folder;
}

/** Rejects, with the program's output, unless it succeeds. */
export function runIn(cwd, program, args, { env, signal } = {}) {
  const options = { cwd, env: { ...process.env, ...env }, signal, maxBuffer: 2 ** 26 };
  return promisify(execFile)(program, args, options).catch((error) => {
    throw new Error(`${error.message}${error.stdout ?? ""}`);
  });
}

/** Copies an example as it is committed, but for the model that it loads. */
export async function copyExample(name, folder, model) {
  const filter = (path) => !["node_modules", "package-lock.json", "dist", ".next"].includes(basename(path));
  await cp(join(ROOT, "examples", name), folder, { recursive: true, filter });
  let replaced = false;
  for (const file of (await readdir(folder, { recursive: true })).filter((file) => /\.jsx?$/.test(file))) {
    const source = await readFile(join(folder, file), "utf8");
    replaced ||= source.includes(`"${REAL_MODEL}"`);
    await writeFile(join(folder, file), source.replaceAll(`"${REAL_MODEL}"`, JSON.stringify(model)));
  }
  assert.ok(replaced, `${name} does not name ${REAL_MODEL}`);
}

/** Runs an npm script that serves. `stop` returns all that it has printed. */
export async function startScript(cwd, script, hostFlag) {
  const port = await freePort();
  const args = ["run", script, "--", hostFlag, "127.0.0.1", "--port", port];
  // In a group of its own, since npm leaves its children behind.
  const child = spawn("npm", args, { cwd, env: { ...process.env, ...OFFLINE }, detached: true });
  const closed = once(child, "close");
  const kill = () => child.exitCode === null && process.kill(-child.pid, "SIGKILL");
  process.once("exit", kill);
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (data) => {
      output += data;
    });
  }
  const url = `http://127.0.0.1:${port}`;
  await until(() => {
    assert.equal(child.exitCode, null, output);
    return fetch(url).then(Boolean, () => false);
  });
  const stop = async () => {
    process.off("exit", kill);
    kill();
    await closed;
    return stripVTControlCharacters(output);
  };
  return { url, stop };
}

/** Stands in front of a server, to add headers to each response without configuring it. */
export async function withHeaders(target, headers) {
  const front = createServer((incoming, response) => {
    const outgoing = request(target + incoming.url, { method: incoming.method, headers: incoming.headers }, (reply) =>
      pipeline(reply, response.writeHead(reply.statusCode, { ...reply.headers, ...headers })).catch(() => {}),
    );
    incoming.pipe(outgoing.on("error", () => response.destroy()));
  });
  // Development servers keep a WebSocket to the page.
  front.on("upgrade", ({ url, headers }, socket) => {
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
    const back = connect(new URL(target).port, "127.0.0.1");
    back.write(`GET ${url} HTTP/1.1\r\n${lines.join("")}\r\n`);
    pipeline(socket, back, socket).catch(() => {});
  });
  await once(front.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${front.address().port}`, close: () => front.close().closeAllConnections() };
}

/**
 * Runs `use` on a new page at `url`, and fails at once if the page or a worker logs an error or a warning, throws, or
 * asks for anything that is neither the page's nor below `models`.
 */
export async function visit(context, url, models, use) {
  const page = await context.newPage();
  const allowed = [new URL("/", url).href, models, "blob:", "data:"];
  let fail;
  const failed = new Promise((_, reject) => {
    fail = (message) => reject(new Error(message));
  });
  const listeners = Object.entries({
    console(message) {
      const source = message.location().url;
      // A folder is asked for files that it may lack, and the browser logs each 404.
      const expected = /\b404\b/.test(message.text()) && (source.startsWith(models) || source.endsWith("/favicon.ico"));
      if (["error", "warning"].includes(message.type()) && !expected) fail(`${source} logged: ${message.text()}`);
    },
    weberror: (event) => fail(`uncaught: ${event.error().stack}`),
    request: (sent) => allowed.some((start) => sent.url().startsWith(start)) || fail(`foreign request: ${sent.url()}`),
  });
  for (const [event, listener] of listeners) context.on(event, listener);
  try {
    return await Promise.race([failed, page.goto(url, { timeout: 0 }).then(() => use(page))]);
  } finally {
    for (const [event, listener] of listeners) context.off(event, listener);
    await page.close();
  }
}
