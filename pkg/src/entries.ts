/** Reads and removes the cache's entries, without the wasm. */

import { SamebitError, toError } from "./error.js";
import { entriesFolder, entryId, folderBytes, lock, MANIFEST } from "./storage/layout.js";

export interface CacheEntry {
  id: string;
  /** As `engine.info.model` gives it; empty if the entry is damaged. */
  model: string;
  /** What to give `load` for this entry: a name or a URL. Null where that was not recorded and cannot be told. */
  source: string | null;
  /** The hub's commit, if the model came from there. */
  revision: string | null;
  bytes: number;
  /** False for a download that has not finished. The next load goes on with it. */
  complete: boolean;
}

/** Enough for an engine that has just been disposed of to let go. */
const PATIENCE_MS = 2000;

interface Manifest {
  model?: unknown;
  source?: unknown;
  complete?: unknown;
  listing?: { revision?: string | null } | null;
  files?: { name?: unknown }[];
}

/** A manifest may lack its source. A URL is then its first file's, or that file's folder; a name is the model's. */
async function sourceOf(id: string, manifest: Manifest | null): Promise<string | null> {
  if (typeof manifest?.source === "string") return manifest.source;
  const file = String(manifest?.files?.[0]?.name);
  const folder = file.replace(/[^/]*$/, "");
  for (const url of [file, folder, folder.slice(0, -1)]) {
    if ((await entryId(url)) === id) return url;
  }
  return typeof manifest?.model === "string" && manifest.model.includes("/") ? manifest.model : null;
}

async function describe(folder: FileSystemDirectoryHandle): Promise<CacheEntry> {
  const read = async (): Promise<Manifest | null> => {
    const file = await (await folder.getFileHandle(MANIFEST)).getFile();
    return JSON.parse(new TextDecoder().decode(await file.arrayBuffer()));
  };
  const manifest = await read().catch(() => null);
  return {
    id: folder.name,
    model: String(manifest?.model ?? ""),
    source: await sourceOf(folder.name, manifest),
    revision: manifest?.listing?.revision ?? null,
    bytes: await folderBytes(folder).catch(() => 0),
    complete: manifest?.complete === true,
  };
}

export async function findEntry(id: string): Promise<CacheEntry | undefined> {
  try {
    return await describe(await (await entriesFolder(false)).getDirectoryHandle(id));
  } catch {
    return undefined;
  }
}

export async function list(): Promise<CacheEntry[]> {
  const [folder, entries] = [await entriesFolder(false).catch(() => undefined), [] as CacheEntry[]];
  for await (const handle of folder?.values() ?? []) {
    if (handle.kind === "directory") entries.push(await describe(handle));
  }
  return entries.sort((a, b) => a.model.localeCompare(b.model));
}

async function remove({ id, model }: CacheEntry): Promise<void> {
  const release = await lock("use", id, { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {
    const message = `${model || id} is being loaded or read; stop that load or dispose of its engine, in every tab`;
    throw new SamebitError({ code: "cache_busy", message, status: 409 });
  });
  try {
    await (await entriesFolder(false)).removeEntry(id, { recursive: true });
  } catch (cause) {
    if ((cause as Error).name === "NotFoundError") return;
    const message = `${model || id} could not be deleted (${String(cause)}); try again`;
    throw new SamebitError({ code: "read_failed", message, status: 502 }, { cause });
  } finally {
    release();
  }
}

export async function removeAll(entries: CacheEntry[]): Promise<boolean> {
  for (const outcome of await Promise.allSettled(entries.map(remove))) {
    if (outcome.status === "rejected") throw toError(outcome.reason);
  }
  return entries.length > 0;
}
