import glue from "../wasm/simd128-threads/samebit.js";
import { serveWithThreads } from "./pool.js";

const binary = new URL("../wasm/simd128-threads/samebit_bg.wasm", import.meta.url);
const thread = (): Worker => new Worker(new URL("./simd128-thread.js", import.meta.url), { type: "module" });

serveWithThreads(
  glue,
  { file: "wasm/simd128-threads/samebit_bg.wasm", bundled: binary },
  { file: "workers/simd128-thread.js", bundled: thread },
);
