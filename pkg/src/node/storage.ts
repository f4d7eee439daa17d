/** As much of a browser's private file system and locks as the cache uses, in the user's cache folder. */

import { environment, fs, os, paths } from "./builtins.js";
import { DiskFile } from "./files.js";

const HEARTBEAT_MS = 1000;
/** A lock without a heartbeat for this long belongs to a process that has died. */
const STALE_MS = 10_000;
const POLL_MS = 50;

const cacheHome = (): string => environment("XDG_CACHE_HOME") ?? paths().join(os().homedir(), ".cache");

class FileHandle {
  readonly kind = "file";
  readonly #path: string;

  constructor(path: string) {
    this.#path = path;
  }

  async getFile(): Promise<DiskFile> {
    return new DiskFile(this.#path, (await fs().stat(this.#path)).size);
  }

  async createWritable(): Promise<{ write(bytes: Uint8Array): Promise<void>; close(): Promise<void> }> {
    const partial = `${this.#path}.partial`;
    return { write: (bytes) => fs().writeFile(partial, bytes), close: () => fs().rename(partial, this.#path) };
  }
}

class DirectoryHandle {
  readonly kind = "directory";
  readonly name: string;
  readonly #path: string;

  constructor(path: string) {
    [this.#path, this.name] = [path, paths().basename(path)];
  }

  async getDirectoryHandle(name: string, options?: FileSystemGetDirectoryOptions): Promise<DirectoryHandle> {
    const path = paths().join(this.#path, name);
    await (options?.create ? fs().mkdir(path, { recursive: true }) : fs().access(path));
    return new DirectoryHandle(path);
  }

  async getFileHandle(name: string): Promise<FileHandle> {
    return new FileHandle(paths().join(this.#path, name));
  }

  removeEntry(name: string): Promise<void> {
    return fs().rm(paths().join(this.#path, name), { recursive: true, force: true });
  }

  async *values(): AsyncGenerator<DirectoryHandle | FileHandle> {
    for (const entry of await fs().readdir(this.#path, { withFileTypes: true })) {
      yield new (entry.isDirectory() ? DirectoryHandle : FileHandle)(paths().join(this.#path, entry.name));
    }
  }
}

export const diskStorage: Pick<StorageManager, "getDirectory" | "estimate"> = {
  getDirectory: async () => new DirectoryHandle(cacheHome()) as unknown as FileSystemDirectoryHandle,
  async estimate() {
    const disk = await fs()
      .statfs(cacheHome())
      .catch(() => undefined);
    return disk ? { quota: disk.bavail * disk.bsize } : {};
  },
};

/** Node cannot lock a file, so a lock is a folder, which only one process can make. Resolves to its release. */
export async function diskLock(name: string, signal: AbortSignal | undefined): Promise<() => void> {
  const path = paths().join(cacheHome(), "samebit", "locks", name);
  const remove = (): Promise<void> => fs().rm(path, { recursive: true, force: true });
  await fs().mkdir(paths().dirname(path), { recursive: true });
  for (;;) {
    try {
      await fs().mkdir(path);
      break;
    } catch (cause) {
      if ((cause as NodeJS.ErrnoException).code !== "EEXIST") throw cause;
    }
    signal?.throwIfAborted();
    const held = await fs()
      .stat(path)
      .catch(() => undefined);
    if (held && Math.abs(Date.now() - held.mtimeMs) > STALE_MS) await remove();
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
  const beat = (): Promise<void> =>
    fs()
      .utimes(path, new Date(), new Date())
      .catch(() => {});
  let heartbeat: NodeJS.Timeout | undefined = setInterval(beat, HEARTBEAT_MS).unref();
  return () => {
    if (!heartbeat) return;
    clearInterval(heartbeat);
    heartbeat = undefined;
    // At once, since the process may be about to exit.
    try {
      globalThis.process.getBuiltinModule("node:fs").rmdirSync(path);
    } catch {}
  };
}
