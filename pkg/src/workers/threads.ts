import glue from "../wasm/threads/samebit.js";
import { serveWithThreads } from "./pool.js";

const binary = new URL("../wasm/threads/samebit_bg.wasm", import.meta.url);

serveWithThreads(glue, "wasm/threads/samebit_bg.wasm", binary);
