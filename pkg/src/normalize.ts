import { bytes } from "./wasm/normalize.js";

type Rule = (temperature: number, hasTopK: number) => number;

let addsTopK: Rule | undefined;

/**
 * The request as the engine runs it: at a temperature of 0 or less, an absent or null `top_k` becomes 1. Nothing else
 * changes, and `body` itself is left alone. Engines do this themselves; it is exported for requests to other servers.
 */
export function normalize<Body extends object>(body: Body): Body & { top_k?: unknown } {
  addsTopK ??= new WebAssembly.Instance(new WebAssembly.Module(Uint8Array.from(bytes))).exports.adds_top_k as Rule;
  const { temperature, top_k }: { temperature?: unknown; top_k?: unknown } = body ?? {};
  const hasTopK = top_k !== undefined && top_k !== null;
  return addsTopK(typeof temperature === "number" ? temperature : Number.NaN, Number(hasTopK))
    ? { ...body, top_k: 1 }
    : body;
}
