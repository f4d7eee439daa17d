/** Where the cache is in the origin's private file system or on Node's disk, and its locks. docs/downloads.md describes the format. */

import { sha256 } from "../hash.js";
import { isNode } from "../node/builtins.js";
import { diskLock } from "../node/locks.js";
import { diskStorage } from "../node/storage.js";

export const MANIFEST = "entry.json";

/** A browser may lack any part of it. */
export function storage(): Partial<Pick<StorageManager, "getDirectory" | "estimate">> {
  return (isNode() ? diskStorage : globalThis.navigator?.storage) ?? {};
}

function whyNoStorage(): string {
  if (globalThis.isSecureContext === false) return "a page gets a private file system only on https or localhost";
  return "this browser has no origin private file system";
}

/** src/store/entry.rs names entries in the same way. */
export async function entryId(address: string): Promise<string> {
  return (await sha256(address)).slice(0, 32);
}

/** Whether anything is stored for the source with this address. */
export async function hasEntry(address: string): Promise<boolean> {
  try {
    await (await entriesFolder(false)).getDirectoryHandle(await entryId(address));
    return true;
  } catch {
    return false;
  }
}

/** Holds a folder for each entry. */
export async function entriesFolder(create: boolean): Promise<FileSystemDirectoryHandle> {
  const root = await storage().getDirectory?.();
  if (!root) throw new Error(whyNoStorage());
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
 * `write` lock. A tab that closes lets go of both. `onBusy` is called, perhaps repeatedly, if another has the lock.
 */
export function lock(
  purpose: "use" | "write",
  id: string,
  options: LockOptions = {},
  onBusy?: () => void,
): Promise<() => void> {
  if (isNode()) return diskLock(`${purpose}-${id}`, options, onBusy);
  return new Promise((held, refused) => {
    const locks = globalThis.navigator?.locks;
    if (!locks) return held(() => {});
    const name = `samebit:${purpose}:${id}`;
    const hold = () => new Promise<void>((done) => held(done));
    const queue = () => void locks.request(name, options, hold).catch(refused);
    if (!onBusy) return queue();
    // Only a request that may not wait tells a held lock from a slow browser. Such a request takes no signal.
    const holdOrQueue = async (granted: Lock | null): Promise<void> => {
      if (granted) return hold();
      onBusy();
      queue();
    };
    locks.request(name, { mode: options.mode ?? "exclusive", ifAvailable: true }, holdOrQueue).catch(refused);
  });
}
