/** The engine's worker in a build with threads, which asks its parent for the further ones. */

import { compileWasm } from "../assets.js";
import type { AssetFile } from "../options.js";
import type { ThreadRequest, ThreadState } from "../protocol.js";
import { postToParent } from "../spawn.js";
import type glue from "../wasm/threads/samebit.js";
import type { Shared } from "./join.js";
import { serve } from "./serve.js";

/** For each thread, resolves once it has left the pool. */
const endings: Promise<void>[] = [];

/** The memory goes to the thread by a channel of its own. The parent would hold on to it until its next garbage collection. */
function startThread(shared: Shared): Promise<boolean> {
  const { port1: thread, port2: threadPort } = new MessageChannel();
  return new Promise((onStart) => {
    const ending = new Promise<void>((onLeft) => {
      thread.onmessage = ({ data: state }: MessageEvent<ThreadState>) => {
        if (state === "listening") return thread.postMessage(shared);
        onStart(state === "started");
        if (state === "left") onLeft();
      };
    });
    endings.push(ending);
    postToParent({ threadPort } satisfies ThreadRequest, [threadPort]);
  });
}

/** `bundled` is the form of the wasm's `file` that a bundler takes along. */
export function serveWithThreads(instance: typeof glue, file: AssetFile, bundled: URL): void {
  serve(async (moved) => {
    const wasm = instance();
    const module = await compileWasm(file, bundled, moved);
    const { memory } = await wasm({ module_or_path: module });
    return {
      wasm,
      startThread: () => startThread({ module, memory }),
      threadsEnded: () => Promise.all(endings),
    };
  });
}
