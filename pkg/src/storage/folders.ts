/** The engine's side of the cache: folders of small files. src/web/shelf.rs calls it. */

import { isNode } from "../node/builtins.js";
import type { EngineEvent, Progress } from "../options.js";
import { entriesFolder, folderBytes, lock, storage } from "./layout.js";
import { reserve, writeFile } from "./write.js";

/** A load from the cache holds the write lock too, but not for this long. */
const BRIEF_WAIT_MS = 500;

async function seemsToHold(bytes: number): Promise<boolean> {
  const { quota = Number.POSITIVE_INFINITY, usage = 0 } = (await storage().estimate?.()) ?? {};
  return quota - usage >= bytes;
}

/** Only asking for the space tells: browsers overstate the quota to hide private windows, and Brave's is fixed. */
async function canHold(bytes: number): Promise<boolean> {
  if (isNode()) return seemsToHold(bytes);
  const [folder, name] = [await entriesFolder(true), "trial"];
  const release = await lock("write", name);
  try {
    return await reserve(folder, name, bytes);
  } catch {
    return false;
  } finally {
    await folder.removeEntry(name).catch(() => {});
    release();
  }
}

class Folder {
  readonly #entries: FileSystemDirectoryHandle;
  readonly #id: string;
  #handle: FileSystemDirectoryHandle | undefined;
  /** Those of a stored table, which are read again and again. */
  readonly #files = new Map<string, File>();
  readonly unlock: () => void;
  readonly close: () => void;

  constructor(entries: FileSystemDirectoryHandle, id: string, unlock: () => void, leave: () => void) {
    [this.#entries, this.#id, this.unlock] = [entries, id, unlock];
    this.close = () => {
      unlock();
      leave();
    };
  }

  async #folder(create: boolean): Promise<FileSystemDirectoryHandle> {
    this.#handle ??= await this.#entries.getDirectoryHandle(this.#id, { create });
    return this.#handle;
  }

  async #file(name: string): Promise<File> {
    return (await (await this.#folder(false)).getFileHandle(name)).getFile();
  }

  async read(name: string): Promise<Uint8Array> {
    return new Uint8Array(await (await this.#file(name)).arrayBuffer());
  }

  async slice(name: string, start: number, end: number): Promise<Uint8Array> {
    const read = (file: File): Promise<ArrayBuffer> => {
      this.#files.set(name, file);
      return file.slice(start, end).arrayBuffer();
    };
    // A File cannot be read once another tab has repaired it.
    const known = this.#files.get(name);
    return new Uint8Array((known && (await read(known).catch(() => {}))) ?? (await read(await this.#file(name))));
  }

  async write(name: string, bytes: Uint8Array): Promise<void> {
    await writeFile(await this.#folder(true), name, bytes);
  }

  async hasRoom(bytes: number, beSure: boolean): Promise<boolean> {
    const more = bytes - (await this.#folder(false).then(folderBytes, () => 0));
    if (more <= 0) return true;
    // An estimate may spare the trial, but is never the reason to refuse.
    if (!beSure && (await seemsToHold(more))) return true;
    return canHold(more);
  }

  async clear(): Promise<void> {
    this.#handle = undefined;
    await this.#entries.removeEntry(this.#id, { recursive: true });
  }
}

/** One engine's storage. While it waits for another tab's download, `onProgress` gets that tab's progress. */
export class Folders {
  readonly #onProgress: (progress: Progress) => void;
  readonly #closing = new AbortController();
  #channel: BroadcastChannel | undefined;
  #latest: Progress = { phase: "header", loaded: 0, total: 0 };
  readonly canHold = canHold;

  constructor(onProgress: (progress: Progress) => void) {
    this.#onProgress = onProgress;
  }

  /** `onEvent` gets the event `waiting` if another load keeps this one waiting for more than a moment. */
  async open(id: string, waiting: EngineEvent, onEvent?: (event: EngineEvent) => void): Promise<Folder> {
    const { signal } = this.#closing;
    const entries = await entriesFolder(true);
    const leave = this.#untilClosed(await lock("use", id, { mode: "shared", signal }));
    const channel = new BroadcastChannel(`samebit:${id}`);
    // Null asks for the latest progress, which may be minutes old during a stall.
    channel.onmessage = ({ data }: MessageEvent<Progress | null>) => data && this.#onProgress(data);
    channel.postMessage(null);
    let timer: ReturnType<typeof setTimeout> | undefined;
    const onBusy = (): void => {
      timer ??= setTimeout(() => onEvent?.(waiting), BRIEF_WAIT_MS);
    };
    const release = await lock("write", id, { signal }, onBusy)
      .catch((cause) => {
        channel.close();
        leave();
        throw cause;
      })
      .finally(() => clearTimeout(timer));
    channel.onmessage = ({ data }: MessageEvent<Progress | null>) => data || channel.postMessage(this.#latest);
    this.#channel = channel;
    const unlock = this.#untilClosed(() => {
      if (this.#channel === channel) this.#channel = undefined;
      channel.close();
      release();
    });
    return new Folder(entries, id, unlock, leave);
  }

  /** Lets go of every lock that is held or waited for, as the end of a worker would. */
  close(): void {
    this.#closing.abort();
  }

  #untilClosed(release: () => void): () => void {
    const { signal } = this.#closing;
    const once = (): void => {
      signal.removeEventListener("abort", once);
      release();
    };
    signal.addEventListener("abort", once);
    if (signal.aborted) once();
    return once;
  }

  /** Tells the tabs that wait. */
  relay(progress: Progress): void {
    this.#latest = progress;
    this.#channel?.postMessage(progress);
  }
}
