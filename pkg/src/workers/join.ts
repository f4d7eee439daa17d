/** One of the CPU route's further threads. The engine's worker starts it, and ends it once it has left the pool. */

import { listenToParent } from "../spawn.js";
import type glue from "../wasm/threads/samebit.js";

export interface Shared {
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
}

export type ThreadState = "started" | "left";

export function joinPool(instance: typeof glue): void {
  const answer = listenToParent(async ({ module, memory }: Shared) => {
    const wasm = instance();
    const started = await wasm({ module_or_path: module, memory }).then(Boolean, () => false);
    if (started) {
      answer("started" satisfies ThreadState);
      try {
        wasm.joinPool();
      } catch {
        wasm.reportTrap();
      }
    }
    answer("left" satisfies ThreadState);
  });
}
