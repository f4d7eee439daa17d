/** Where the package's workers and wasm modules are. */

import { invalid, SamebitError } from "./error.js";
import { fs, isNode, urls } from "./node/builtins.js";
import type { AssetFile, AssetOptions } from "./options.js";

/** Absolute URLs, for the files that are not where the package or its bundler has put them. */
export type AssetUrls = Partial<Record<AssetFile, string>>;

const FILES: readonly AssetFile[] = [
  "workers/simd128.js",
  "workers/relaxed.js",
  "workers/threads.js",
  "workers/thread.js",
  "workers/simd128-threads.js",
  "workers/simd128-thread.js",
  "wasm/simd128/samebit_bg.wasm",
  "wasm/relaxed/samebit_bg.wasm",
  "wasm/threads/samebit_bg.wasm",
  "wasm/simd128-threads/samebit_bg.wasm",
  "wasm/grammar.wasm",
  "wasm/images.wasm",
];

/** A worker would resolve a relative URL against its own script. */
export function absolute(url: string | URL, param: string): string {
  const base = isNode() ? urls().pathToFileURL("./") : (globalThis.document?.baseURI ?? globalThis.location?.href);
  try {
    return new URL(url, base).href;
  } catch {
    throw invalid("invalid_option", `${param} is not a URL: ${url}`, param);
  }
}

export function assetUrls(assets: AssetOptions["assets"]): AssetUrls {
  if (assets === undefined || assets === null) return {};
  if (typeof assets === "string" || assets instanceof URL) {
    const folder = new URL(absolute(assets, "assets"));
    folder.pathname = folder.pathname.replace(/\/?$/, "/");
    return assetUrls((file) => new URL(file + folder.search, folder));
  }
  if (typeof assets !== "function") throw invalid("invalid_option", "assets must be a URL or a function", "assets");
  const found: AssetUrls = {};
  for (const file of FILES) {
    const url = assets(file);
    if (url) found[file] = absolute(url, "assets");
  }
  return found;
}

/** Nothing if a bundler has moved the files. A bare `import.meta.url` would put the builder's path in webpack's output. */
export function unbundledUrl(file: AssetFile): string | undefined {
  const { href } = new URL("./wasm/grammar.wasm", import.meta.url);
  return href.endsWith("/wasm/grammar.wasm") ? new URL(`../${file}`, href).href : undefined;
}

export function cannotLoad(what: string, cause: unknown): SamebitError {
  const advice =
    "check the network, that the file is served there (or set `assets`), and that any Content-Security-Policy allows it and 'wasm-unsafe-eval'";
  const message = `${what} could not be loaded (${String(cause)}); ${advice}`;
  return new SamebitError({ code: "read_failed", message, status: 502 });
}

async function compile(url: string): Promise<WebAssembly.Module> {
  if (isNode() && url.startsWith("file:")) return WebAssembly.compile(await fs().readFile(new URL(url)));
  const response = await fetch(url);
  const type = response.headers.get("content-type");
  if (!response.ok) throw `the server answered ${response.status}`;
  if (type?.startsWith("text/html")) throw "the server answered with an HTML page";
  return type === "application/wasm"
    ? WebAssembly.compileStreaming(response)
    : WebAssembly.compile(await response.arrayBuffer());
}

/** `bundled` has to be written as `new URL("…", import.meta.url)`, which is what makes a bundler take the file along. */
export function compileWasm(file: AssetFile, bundled: URL, moved: AssetUrls): Promise<WebAssembly.Module> {
  const url = moved[file] ?? bundled.href;
  return compile(url).catch((cause) => {
    throw cannotLoad(url, cause);
  });
}
