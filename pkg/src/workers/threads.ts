import glue from "../wasm/threads/samebit.js";
import { serveWithThreads } from "./pool.js";

const binary = new URL("../wasm/threads/samebit_bg.wasm", import.meta.url);
const thread = (): Worker => new Worker(new URL("./thread.js", import.meta.url), { type: "module" });

serveWithThreads(
  glue,
  { file: "wasm/threads/samebit_bg.wasm", bundled: binary },
  { file: "workers/thread.js", bundled: thread },
);
