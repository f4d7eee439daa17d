/** One of the CPU route's further threads. It ends with the engine's worker, which started it. */

import { listenToParent } from "../spawn.js";
import type glue from "../wasm/threads/samebit.js";

export interface Shared {
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
}

export function joinPool(instance: typeof glue): void {
  const answer = listenToParent(async ({ module, memory }: Shared) => {
    const wasm = instance();
    const started = await wasm({ module_or_path: module, memory }).then(Boolean, () => false);
    answer(started);
    try {
      if (started) wasm.joinPool();
    } catch {
      wasm.reportTrap();
    }
  });
}
