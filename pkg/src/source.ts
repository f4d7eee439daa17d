/** Turns what `load` is given into what can be sent to its engine. */

import { absolute } from "./assets.js";
import { invalid } from "./error.js";
import { fs, isNode, paths, urls } from "./node/builtins.js";
import type { LoadOptions, ModelSource } from "./options.js";
import type { Files, NamedSources, Source } from "./protocol.js";
import { hasEntry } from "./storage/layout.js";

/** A bare `owner/repo` is the hub's, so a relative URL or a path has to show that it is one. */
const LOCATION = /^\.{0,2}\/|\/$|\.gguf([?#]|$)/i;
/** `owner/repo/`, `owner/repo:file.gguf` and `hf.co/…` may fit `LOCATION`, and are the hub's if nothing is there. */
const HUB_SPELLING = /^[\w-][\w.-]*\/[\w-][\w.-]*(\/$|:)|^(www\.)?(hf|huggingface)\.co\//;
const PROBE_MS = 5000;

async function ofNameInNode(name: string): Promise<Source> {
  try {
    if (name.startsWith("file:")) return { path: urls().fileURLToPath(name) };
  } catch (cause) {
    throw invalid("invalid_option", `source is not a file's URL: ${(cause as Error).message}`, "source");
  }
  if (name.includes("://")) return { name };
  const exists = await fs()
    .stat(name)
    .then(Boolean, () => false);
  const isPath = exists || (LOCATION.test(name) && !HUB_SPELLING.test(name));
  return isPath ? { path: paths().resolve(name) } : { name };
}

/** Whether the page's server says that it has no model at `url`. Any doubt counts as no. */
async function isAbsent(url: string, settings: string): Promise<boolean> {
  try {
    const file = url.endsWith("/") ? url + settings : url;
    const response = await fetch(file, { cache: "no-store", signal: AbortSignal.timeout(PROBE_MS) });
    await response.body?.cancel();
    // Development servers answer any unknown path with their index page.
    const isPage = response.ok && response.headers.get("content-type")?.startsWith("text/html") === true;
    return response.status === 404 || isPage;
  } catch {
    return false;
  }
}

async function ofNameInPage(name: string, settings: string): Promise<Source> {
  if (!LOCATION.test(name)) return { name };
  const url = absolute(name, "source");
  const isOnHub = HUB_SPELLING.test(name) && !(await hasEntry(url)) && (await isAbsent(url, settings));
  return { name: isOnHub ? name : url };
}

function ofBlobs(blobs: Blob[]): Files {
  // A chosen folder may have subfolders with files of the same names; the first of a name is the one that is read.
  const depth = (blob: Blob): number => (blob instanceof File ? (blob.webkitRelativePath ?? "").split("/").length : 0);
  blobs.sort((a, b) => depth(a) - depth(b));
  const names = blobs.map((blob) => (blob instanceof File ? blob.name : "model"));
  // An embedding model keeps its pooling and its dense layers one folder down.
  for (const file of blobs.filter((blob) => depth(blob) === 3) as File[]) {
    if (file.name !== "config.json" && file.name !== "model.safetensors") continue;
    names.push(file.webkitRelativePath.replace(/^[^/]*\//, ""));
    blobs.push(file);
  }
  return { folder: "", names, blobs };
}

/** `settings` is the file that a folder is known by. */
export async function describe(source: ModelSource, settings = "config.json"): Promise<Source> {
  if (typeof source === "string" || source instanceof URL) {
    const name = String(source).trim();
    return isNode() ? ofNameInNode(name) : ofNameInPage(name, settings);
  }
  const blobs = source instanceof Blob ? [source] : Array.from(source ?? []);
  if (blobs.length === 0 || !blobs.every((blob) => blob instanceof Blob)) {
    throw invalid("invalid_option", "source must be owner/repo, a URL, a Blob or some Files", "source");
  }
  return ofBlobs(blobs);
}

/** In the order of their names, so that equal options make equal engines. */
export async function describeAdapters(adapters: LoadOptions["adapters"]): Promise<NamedSources> {
  if (adapters == null) return [];
  if (typeof adapters !== "object" || Symbol.iterator in adapters) {
    throw invalid("invalid_option", "adapters must be an object of names and sources", "adapters");
  }
  const sorted = Object.entries(adapters).sort(([one], [other]) => (one < other ? -1 : 1));
  return Promise.all(sorted.map(async ([name, source]) => [name, await describe(source, "adapter_config.json")]));
}
