import { SamebitError, toError } from "./error.js";
import { entriesFolder, folderBytes, lock, MANIFEST } from "./storage/layout.js";

export interface CacheEntry {
  id: string;
  /** As `engine.info.model` gives it; empty if the entry is damaged. */
  model: string;
  /** The hub's commit, if the model came from there. */
  revision: string | null;
  bytes: number;
  /** False for a download that has not finished. The next load goes on with it. */
  complete: boolean;
}

/** The models that this origin, or in Node this user, has stored. */
export interface ModelCache {
  /** Empty where the page has no storage. */
  list(): Promise<CacheEntry[]>;
  /** Takes an entry's `id` or `model`, and says whether there was one. Rejects with `cache_busy` while it is in use. */
  delete(idOrModel: string): Promise<boolean>;
  /** Deletes all that is not in use, and then rejects with `cache_busy` if anything is. */
  clear(): Promise<void>;
}

/** Enough for an engine that has just been disposed of to let go. */
const PATIENCE_MS = 2000;

async function describe(folder: FileSystemDirectoryHandle): Promise<CacheEntry> {
  const read = async () => {
    const file = await (await folder.getFileHandle(MANIFEST)).getFile();
    return JSON.parse(new TextDecoder().decode(await file.arrayBuffer()));
  };
  const manifest = await read().catch(() => null);
  return {
    id: folder.name,
    model: String(manifest?.model ?? ""),
    revision: manifest?.listing?.revision ?? null,
    bytes: await folderBytes(folder).catch(() => 0),
    complete: manifest?.complete === true,
  };
}

async function list(): Promise<CacheEntry[]> {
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

async function removeAll(entries: CacheEntry[]): Promise<boolean> {
  for (const outcome of await Promise.allSettled(entries.map(remove))) {
    if (outcome.status === "rejected") throw toError(outcome.reason);
  }
  return entries.length > 0;
}

export const cache: ModelCache = {
  list,
  delete: async (name) => removeAll((await list()).filter(({ id, model }) => id === name || model === name)),
  clear: async () => void (await removeAll(await list())),
};
