/** As much of a browser's private file system as the cache uses, in the user's cache folder. */

import { environment, fs, os, paths } from "./builtins.js";
import { DiskFile } from "./files.js";

export const cacheHome = (): string => environment("XDG_CACHE_HOME") ?? paths().join(os().homedir(), ".cache");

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
