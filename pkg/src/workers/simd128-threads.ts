import glue from "../wasm/simd128-threads/samebit.js";
import { serveWithThreads } from "./pool.js";

const binary = new URL("../wasm/simd128-threads/samebit_bg.wasm", import.meta.url);

serveWithThreads(glue, "wasm/simd128-threads/samebit_bg.wasm", binary);
