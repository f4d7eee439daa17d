/** Node cannot lock a file, so a lock is a folder, which only one process can make, and whose date it keeps fresh. */

import { fs, paths } from "./builtins.js";
import { cacheHome } from "./storage.js";

const HEARTBEAT_MS = 1000;
/** A lock without a heartbeat for this long belongs to a process that has died. */
const STALE_MS = 10_000;
const POLL_MS = 50;

/** Whether any lock's name starts with `prefix`. Stale ones are removed on the way. */
async function isHeld(folder: string, prefix: string): Promise<boolean> {
  let held = false;
  for (const name of await fs().readdir(folder)) {
    const path = paths().join(folder, name);
    const found = await fs()
      .stat(path)
      .catch(() => undefined);
    if (found && Math.abs(Date.now() - found.mtimeMs) > STALE_MS) await fs().rm(path, { recursive: true, force: true });
    else if (found && name.startsWith(prefix)) held = true;
  }
  return held;
}

function make(path: string): Promise<boolean> {
  return fs()
    .mkdir(path)
    .then(
      () => true,
      (cause: NodeJS.ErrnoException) => cause.code !== "EEXIST" && Promise.reject(cause),
    );
}

/** A shared lock waits for none, and holds up the exclusive ones that come after it. Resolves to its release. */
export async function diskLock(name: string, { mode, signal }: LockOptions, onBusy?: () => void): Promise<() => void> {
  const folder = paths().join(cacheHome(), "samebit", "locks");
  const own = mode === "shared" ? `${name}.${crypto.randomUUID()}` : name;
  const path = paths().join(folder, own);
  await fs().mkdir(folder, { recursive: true });
  while ((await isHeld(folder, own)) || !(await make(path))) {
    signal?.throwIfAborted();
    onBusy?.();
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
