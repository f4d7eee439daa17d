/** The engine's worker in a build with threads, which starts the further ones. */

import { type AssetUrls, compileWasm } from "../assets.js";
import type { AssetFile } from "../options.js";
import { spawn } from "../spawn.js";
import type glue from "../wasm/threads/samebit.js";
import type { Shared, ThreadState } from "./join.js";
import { serve } from "./serve.js";

/** One of the package's files, and the form of it that a bundler takes along. */
interface Asset<Bundled> {
  file: AssetFile;
  bundled: Bundled;
}

/** If a worker is ended while one of its own is still ending, Chromium keeps both for ever, and their memory. */
const TIME_TO_END_MS = 50;

/** For each thread, resolves once it is gone. */
const endings: Promise<void>[] = [];

async function startThread({ file, bundled }: Asset<() => Worker>, shared: Shared, moved: AssetUrls): Promise<boolean> {
  const thread = await spawn<ThreadState>(file, bundled, moved);
  return new Promise((onStart) => {
    const ending = new Promise<void>((onGone) => {
      const end = (): void => {
        onStart(false);
        thread.terminate();
        setTimeout(onGone, TIME_TO_END_MS);
      };
      thread.onMessage = (state) => (state === "started" ? onStart(true) : end());
      thread.onError = end;
    });
    endings.push(ending);
    thread.post(shared);
  });
}

export function serveWithThreads(instance: typeof glue, binary: Asset<URL>, thread: Asset<() => Worker>): void {
  serve(async (moved) => {
    const wasm = instance();
    const module = await compileWasm(binary.file, binary.bundled, moved);
    const { memory } = await wasm({ module_or_path: module });
    return {
      wasm,
      startThread: () => startThread(thread, { module, memory }, moved).catch(() => false),
      threadsEnded: () => Promise.all(endings),
    };
  });
}
