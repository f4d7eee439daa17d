// Serves the built demo page on $PORT, by default 8000. Models come through this server, from disk or relayed from the
// hub, so the page also works with a hub or a mirror that sends no CORS headers.

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { files, localHub, ROOT, serve } from "./site.mjs";

const HUB = (process.env.HF_ENDPOINT || "https://huggingface.co").replace(/\/$/, "");
const SITE = join(ROOT, "www/dist");

/**
 * The page works without these headers, but only with them has the CPU route more than one thread.
 * @type {import("./site.mjs").Handler}
 */
async function isolate(_request, response) {
  response.setHeader("cross-origin-opener-policy", "same-origin");
  response.setHeader("cross-origin-embedder-policy", "require-corp");
  return false;
}

/** @type {import("./site.mjs").Handler} */
async function page(_request, response, path) {
  if (path !== "/" && path !== "/index.html") return false;
  const html = await readFile(join(SITE, "index.html"), "utf8");
  response.writeHead(200, { "content-type": "text/html; charset=utf-8" });
  response.end(html.replace(/(name="hub" content=")[^"]*/, "$1/hub"));
  return true;
}

/** @type {import("./site.mjs").Handler} */
async function relay(request, response) {
  if (!request.url?.startsWith("/hub/")) return false;
  const headers = { "accept-encoding": "identity", ...(request.headers.range && { range: request.headers.range }) };
  const upstream = await fetch(HUB + request.url.slice("/hub".length), { headers });
  const kept = upstream.headers.has("content-encoding") ? [] : ["content-length", "content-range"];
  response.writeHead(upstream.status, {
    ...Object.fromEntries([...upstream.headers].filter(([name]) => kept.includes(name))),
    // A page of the hub's must not run as this origin.
    "content-type": "application/octet-stream",
  });
  await pipeline(/** @type {AsyncIterable<Uint8Array> | null} */ (upstream.body) ?? [], response);
  return true;
}

const { url } = await serve([isolate, page, files("/", SITE), localHub, relay], Number(process.env.PORT ?? 8000));
console.log(`The demo is at ${url}/`);
