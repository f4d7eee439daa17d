/** One of the CPU route's further threads. It ends with the engine's worker, which started it. */

import type { Shared } from "./builds.js";
import initialize, { joinPool } from "./wasm/threads/samebit.js";

addEventListener("message", async ({ data: { module, memory } }: MessageEvent<Shared>) => {
  try {
    await initialize({ module_or_path: module, memory });
    postMessage(true);
    joinPool();
  } catch {
    postMessage(false);
  }
});
