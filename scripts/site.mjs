// A web server for the demo and the tests: files from disk, and a stand-in for the hub on the same origin.

import { once } from "node:events";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join, resolve, sep } from "node:path";
import { pipeline } from "node:stream/promises";
import { fileURLToPath } from "node:url";

/** @typedef {import("node:http").IncomingMessage} Request */
/** @typedef {import("node:http").ServerResponse} Response */
/** @typedef {(request: Request, response: Response, path: string) => Promise<boolean>} Handler says if it answered */

export const ROOT = fileURLToPath(new URL("..", import.meta.url));
/** Where scripts/setup.sh keeps models, as OWNER/REPO/FILE. */
export const MODELS = join(ROOT, ".tools/models");

/** @type {Record<string, string>} */
const TYPES = {
  ".css": "text/css",
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript",
  ".json": "application/json",
  ".mjs": "text/javascript",
  ".wasm": "application/wasm",
};

/**
 * Serves the files below `directory` at paths that start with `prefix`, with `Range: bytes=N-`.
 * @param {string} prefix
 * @param {string} directory
 * @returns {Handler}
 */
export function files(prefix, directory) {
  return async (request, response, path) => {
    const file = join(resolve(directory), path.slice(prefix.length));
    if (!path.startsWith(prefix) || !file.startsWith(resolve(directory) + sep)) return false;
    const found = await stat(file).catch(() => undefined);
    if (!found?.isFile()) return false;
    const start = Number(/^bytes=(\d+)-$/.exec(request.headers.range ?? "")?.[1] ?? 0);
    if (start > 0 && start >= found.size) {
      response.writeHead(416).end();
      return true;
    }
    response.writeHead(start > 0 ? 206 : 200, {
      "content-type": TYPES[extname(file)] ?? "application/octet-stream",
      "content-length": found.size - start,
      ...(start > 0 && { "content-range": `bytes ${start}-${found.size - 1}/${found.size}` }),
    });
    await pipeline(createReadStream(file, { start, highWaterMark: 1 << 20 }), response);
    return true;
  };
}

/**
 * Answers `/hub/OWNER/REPO/resolve/main/FILE` for the models that are on disk, their absent files included. It lists
 * none of them, so that no commit is asked for.
 * @type {Handler}
 */
export async function localHub(request, response, path) {
  const [, repository, file] =
    /^\/hub\/(?:api\/models\/)?(\w[\w.-]*\/\w[\w.-]*)(?:\/resolve\/main\/(.+))?/.exec(path) ?? [];
  if (!repository || !(await stat(join(MODELS, repository)).catch(() => undefined))) return false;
  if (!file || !(await files("", join(MODELS, repository))(request, response, file))) response.writeHead(404).end();
  return true;
}

/**
 * An empty page at `/`, the package at `/samebit/`, the tiny models at `/models/`, and the real one at `/hub`.
 * @type {Handler[]}
 */
export const TEST_SITE = [
  async (_request, response, path) => {
    if (path === "/")
      response.writeHead(200, { "content-type": "text/html" }).end("<!doctype html><title>test</title>");
    return path === "/";
  },
  files("/samebit/", join(ROOT, "pkg/dist")),
  files("/models/", join(ROOT, "tests/fixtures/models")),
  localHub,
];

/**
 * Listens on the loopback address. The first handler that answers wins.
 * @param {Handler[]} handlers
 * @param {number} port 0 takes any free one
 * @returns {Promise<{ url: string, close(): void }>}
 */
export async function serve(handlers, port = 0) {
  const server = createServer(async (request, response) => {
    try {
      const path = decodeURIComponent(new URL(request.url ?? "/", "http://localhost").pathname);
      for (const handler of handlers) if (await handler(request, response, path)) return;
      response.writeHead(404).end();
    } catch (error) {
      if (response.headersSent) response.destroy();
      else response.writeHead(502).end(String(error));
    }
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  const address = /** @type {import("node:net").AddressInfo} */ (server.address());
  return { url: `http://127.0.0.1:${address.port}`, close: () => server.close().closeAllConnections() };
}
