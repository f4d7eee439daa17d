import { compileWasm } from "../assets.js";
import glue from "../wasm/simd128/samebit.js";
import type { Instantiate } from "./server.js";

export const simd128: Instantiate = async (moved) => {
  const [wasm, bundled] = [glue(), new URL("../wasm/simd128/samebit_bg.wasm", import.meta.url)];
  await wasm({ module_or_path: await compileWasm("wasm/simd128/samebit_bg.wasm", bundled, moved) });
  return { wasm };
};
