/** The engine's worker in a build with threads, which starts the further ones. */

import { type AssetUrls, compileWasm } from "../assets.js";
import type { AssetFile } from "../options.js";
import { spawn } from "../spawn.js";
import type glue from "../wasm/threads/samebit.js";
import type { Shared } from "./join.js";
import { serve } from "./serve.js";

/** One of the package's files, and the form of it that a bundler takes along. */
interface Asset<Bundled> {
  file: AssetFile;
  bundled: Bundled;
}

async function startThread({ file, bundled }: Asset<() => Worker>, shared: Shared, moved: AssetUrls): Promise<boolean> {
  const thread = await spawn<boolean>(file, bundled, moved);
  return new Promise((resolve, reject) => {
    [thread.onMessage, thread.onError] = [resolve, reject];
    thread.post(shared);
  });
}

export function serveWithThreads(instance: typeof glue, binary: Asset<URL>, thread: Asset<() => Worker>): void {
  serve(async (moved) => {
    const wasm = instance();
    const module = await compileWasm(binary.file, binary.bundled, moved);
    const { memory } = await wasm({ module_or_path: module });
    return { wasm, startThread: () => startThread(thread, { module, memory }, moved).catch(() => false) };
  });
}
