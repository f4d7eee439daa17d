/** One of the CPU route's further threads. Its parent gives it a port to the engine's worker, and later ends both. */

import type { ThreadRequest, ThreadState } from "../protocol.js";
import { listenToParent } from "../spawn.js";
import type glue from "../wasm/threads/samebit.js";

export interface Shared {
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
}

export function joinPool(instance: typeof glue): void {
  listenToParent(({ threadPort }: ThreadRequest) => {
    const report = (state: ThreadState): void => threadPort.postMessage(state);
    threadPort.onmessageerror = () => report("left");
    threadPort.onmessage = async ({ data: { module, memory } }: MessageEvent<Shared>) => {
      const wasm = instance();
      const started = await wasm({ module_or_path: module, memory }).then(Boolean, () => false);
      if (started) {
        report("started");
        try {
          wasm.joinPool();
        } catch {
          wasm.reportTrap();
        }
      }
      report("left");
    };
    report("listening");
  });
}
