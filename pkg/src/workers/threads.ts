import initialize, { compiledModule, load } from "../wasm/threads/samebit.js";
import { serve } from "./serve.js";
import type { Shared } from "./thread.js";

async function startThread(): Promise<boolean> {
  const shared: Shared = { module: compiledModule(), memory: (await initialize()).memory };
  return new Promise<boolean>((resolve) => {
    const thread = new Worker(new URL("./thread.js", import.meta.url), { type: "module" });
    thread.addEventListener("error", (event) => {
      event.preventDefault();
      resolve(false);
    });
    thread.addEventListener("message", ({ data }: MessageEvent<boolean>) => resolve(data));
    thread.postMessage(shared);
  }).catch(() => false);
}

serve({ initialize, load, startThread });
