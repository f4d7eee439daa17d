import { type AssetUrls, compileWasm } from "../assets.js";
import { spawn } from "../spawn.js";
import glue from "../wasm/threads/samebit.js";
import { serve } from "./serve.js";
import type { Shared } from "./thread.js";

const bundledThread = (): Worker => new Worker(new URL("./thread.js", import.meta.url), { type: "module" });

async function startThread(shared: Shared, moved: AssetUrls): Promise<boolean> {
  const thread = await spawn<boolean>("workers/thread.js", bundledThread, moved);
  return new Promise((resolve, reject) => {
    [thread.onMessage, thread.onError] = [resolve, reject];
    thread.post(shared);
  });
}

serve(async (moved) => {
  const [wasm, bundled] = [glue(), new URL("../wasm/threads/samebit_bg.wasm", import.meta.url)];
  const module = await compileWasm("wasm/threads/samebit_bg.wasm", bundled, moved);
  const { memory } = await wasm({ module_or_path: module });
  return { wasm, startThread: () => startThread({ module, memory }, moved).catch(() => false) };
});
