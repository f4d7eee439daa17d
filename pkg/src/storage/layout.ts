/** Where the cache is in the origin's private file system or on Node's disk, and its locks. docs/downloads.md describes the format. */

import { isNode } from "../node/builtins.js";
import { diskLock } from "../node/locks.js";
import { diskStorage } from "../node/storage.js";

export const MANIFEST = "entry.json";

/** A browser may lack any part of it. */
export function storage(): Partial<Pick<StorageManager, "getDirectory" | "estimate">> {
  return (isNode() ? diskStorage : globalThis.navigator?.storage) ?? {};
}

/** Holds a folder for each entry. */
export async function entriesFolder(create: boolean): Promise<FileSystemDirectoryHandle> {
  const root = await storage().getDirectory?.();
  if (!root) throw new Error("this page has no private file system, which needs https or localhost");
  const ours = await root.getDirectoryHandle("samebit", { create });
  return ours.getDirectoryHandle("v1", { create });
}

/** An entry that is removed meanwhile counts for less. */
export async function folderBytes(folder: FileSystemDirectoryHandle): Promise<number> {
  const sizes: Promise<number>[] = [];
  for await (const handle of folder.values()) {
    if (handle.kind === "file")
      sizes.push(
        handle.getFile().then(
          ({ size }) => size,
          () => 0,
        ),
      );
  }
  return (await Promise.all(sizes)).reduce((sum, size) => sum + size, 0);
}

/**
 * Resolves to the function that lets go. Whoever reads an entry shares its `use` lock, and one load at a time has its
 * `write` lock. A tab that closes lets go of both.
 */
export function lock(purpose: "use" | "write", id: string, options: LockOptions = {}): Promise<() => void> {
  if (isNode()) return diskLock(`${purpose}-${id}`, options);
  return new Promise((held, refused) => {
    const locks = globalThis.navigator?.locks;
    if (!locks) return held(() => {});
    locks.request(`samebit:${purpose}:${id}`, options, () => new Promise<void>((done) => held(done))).catch(refused);
  });
}
