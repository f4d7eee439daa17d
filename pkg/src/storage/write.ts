/** Writes to storage: by the quick handles that only dedicated workers have, or else by a stream. */

interface SyncHandle {
  write(bytes: Uint8Array, options: { at: number }): number;
  truncate(size: number): void;
  getSize(): number;
  close(): void;
}
type Handle = FileSystemFileHandle & { createSyncAccessHandle?(): Promise<SyncHandle> };

/** A closed tab's handle outlives its lock by a moment. */
const BUSY_WAITS_MS = [10, 100, 1000];

async function openSync(handle: Handle): Promise<SyncHandle | undefined> {
  for (const wait of BUSY_WAITS_MS) {
    try {
      return await handle.createSyncAccessHandle?.();
    } catch (error) {
      if ((error as Error).name !== "NoModificationAllowedError") throw error;
      await new Promise((resolve) => setTimeout(resolve, wait));
    }
  }
  return handle.createSyncAccessHandle?.();
}

export async function writeFile(folder: FileSystemDirectoryHandle, name: string, bytes: Uint8Array): Promise<void> {
  const handle = await folder.getFileHandle(name, { create: true });
  const file = await openSync(handle);
  if (!file) {
    const stream = await handle.createWritable();
    await stream.write(bytes as Uint8Array<ArrayBuffer>);
    return stream.close();
  }
  try {
    if (file.write(bytes, { at: 0 }) !== bytes.length) throw new Error("the disk is full");
    file.truncate(bytes.length);
  } finally {
    file.close();
  }
}

/** Whether a file can be made this large. The caller removes it. */
export async function reserve(folder: FileSystemDirectoryHandle, name: string, size: number): Promise<boolean> {
  const handle = await folder.getFileHandle(name, { create: true });
  const file = await openSync(handle);
  if (!file) {
    const stream = await handle.createWritable();
    await stream.truncate(size);
    return stream.abort().then(() => true);
  }
  try {
    file.truncate(size);
    // In a private window, Chromium refuses without an error.
    return file.getSize() === size;
  } finally {
    file.close();
  }
}
