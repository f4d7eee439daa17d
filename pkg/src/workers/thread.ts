/** One of the CPU route's further threads. It ends with the engine's worker, which started it. */

import initialize, { joinPool, reportTrap } from "../wasm/threads/samebit.js";

export interface Shared {
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
}

addEventListener("message", async ({ data: { module, memory } }: MessageEvent<Shared>) => {
  const started = await initialize({ module_or_path: module, memory }).then(Boolean, () => false);
  postMessage(started);
  try {
    if (started) joinPool();
  } catch {
    reportTrap();
  }
});
