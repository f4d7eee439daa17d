import { compileWasm } from "../assets.js";
import glue from "../wasm/relaxed/samebit.js";
import type { Instantiate } from "./server.js";

export const relaxed: Instantiate = async (moved) => {
  const [wasm, bundled] = [glue(), new URL("../wasm/relaxed/samebit_bg.wasm", import.meta.url)];
  await wasm({ module_or_path: await compileWasm("wasm/relaxed/samebit_bg.wasm", bundled, moved) });
  return { wasm };
};
