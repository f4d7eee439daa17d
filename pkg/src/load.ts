import { chooseBuild, defaultThreads } from "./builds.js";
import { Connection } from "./connection.js";
import { type Engine, makeEngine } from "./engine.js";
import { invalid, toError } from "./error.js";
import { toJson } from "./json.js";
import type { EngineEvent, EngineInfo, LoadOptions, ModelSource } from "./options.js";
import type { Source } from "./protocol.js";

/** Loads a model into a worker of its own. */
export async function load(source: ModelSource, options?: LoadOptions): Promise<Engine> {
  const { onProgress, onEvent = warn, signal, hub, ...rest } = options ?? {};
  let connection: Connection | undefined;
  try {
    rest.threads ??= defaultThreads();
    const json = toJson({ ...rest, hub: typeof hub === "string" ? absolute(hub, "hub") : hub }, "invalid_option");
    const described = describe(source);
    const { startWorker, singleBecause } = chooseBuild(rest);
    let info: EngineInfo;
    const setInfo = (latest: EngineInfo): void => {
      info = latest;
      if (info.route === "cpu" && singleBecause) info.reason += `; it has one thread, since ${singleBecause}`;
    };
    connection = new Connection(startWorker(), (notice) => {
      if ("progress" in notice) return onProgress?.(notice.progress);
      if (notice.event.type === "recovered") setInfo(notice.event.info);
      onEvent?.(notice.event);
    });
    setInfo(await connection.call("load", [described, json], signal));
    return makeEngine(connection, () => info);
  } catch (cause) {
    const error = toError(cause);
    connection?.stop(error);
    throw error;
  }
}

function warn(event: EngineEvent): void {
  if (event.type === "not_cached") console.warn(`samebit: ${event.message}`);
}

/** A worker would resolve a relative URL against its own script. */
function absolute(url: string, param: string): string {
  try {
    return new URL(url, globalThis.document?.baseURI ?? globalThis.location?.href).href;
  } catch {
    throw invalid("invalid_option", `${param} is not a URL: ${url}`, param);
  }
}

function describe(source: ModelSource): Source {
  if (typeof source === "string" || source instanceof URL) {
    const text = String(source).trim();
    // A bare `owner/repo` is the hub's, so a relative URL has to show that it is one.
    const isUrl = /^\.{0,2}\/|\/$|\.gguf([?#]|$)/i.test(text);
    return { name: isUrl ? absolute(text, "source") : text, names: [], blobs: [] };
  }
  const blobs = source instanceof Blob ? [source] : Array.from(source ?? []);
  if (blobs.length === 0 || !blobs.every((blob) => blob instanceof Blob)) {
    throw invalid("invalid_option", "source must be owner/repo, a URL, a Blob or some Files", "source");
  }
  // A chosen folder may have subfolders with files of the same names; the first of a name is the one that is read.
  const depth = (blob: Blob): number => (blob instanceof File ? (blob.webkitRelativePath ?? "").split("/").length : 0);
  blobs.sort((a, b) => depth(a) - depth(b));
  const names = blobs.map((blob) => (blob instanceof File ? blob.name : "model"));
  // An embedding model keeps its pooling's settings one folder down.
  for (const file of blobs.filter((blob) => depth(blob) === 3) as File[]) {
    if (file.name !== "config.json") continue;
    names.push(file.webkitRelativePath.replace(/^[^/]*\//, ""));
    blobs.push(file);
  }
  return { name: undefined, names, blobs };
}
