/** Chooses among the four builds of the wasm, so that a page fetches only the one that it uses. */

import type { Start } from "./connection.js";
import { isNode, os } from "./node/builtins.js";
import type { LoadOptions } from "./options.js";

export type ChooseBuild = (options: LoadOptions) => {
  start: Start;
  /** Why there is one thread, where more were wanted. */
  singleBecause?: string;
};

/** A module whose one function runs `i16x8.relaxed_dot_i8x16_i7x16_s`. */
const RELAXED_PROBE = "0061736d01000000 01060160017b017b 03020100 0a0b010900 2000 2000 fd9202 0b";

/** Beyond this, decoding waits on memory and more threads only wait with it. */
const MAX_DEFAULT_THREADS = 8;

function hasRelaxedSimd(): boolean {
  return WebAssembly.validate(Uint8Array.from(RELAXED_PROBE.match(/\w\w/g) ?? [], (byte) => Number.parseInt(byte, 16)));
}

/** Half of a large count is hyperthreads or slow cores, which hold the others up. */
export function defaultThreads(): number {
  const cores = isNode() ? os().availableParallelism() : globalThis.navigator?.hardwareConcurrency || 1;
  return Math.min(cores, Math.max(4, Math.floor(cores / 2)), MAX_DEFAULT_THREADS);
}

/** Phones may refuse to reserve the 4 GiB of address space. */
function canShareMemory(): boolean {
  try {
    return new WebAssembly.Memory({ initial: 1, maximum: 65536, shared: true }).buffer.byteLength > 0;
  } catch {
    return false;
  }
}

export function obstacleToThreads(): string | undefined {
  if (!globalThis.crossOriginIsolated && !isNode()) return "the page is not cross-origin isolated";
  if (!("waitAsync" in Atomics)) return "this browser lacks Atomics.waitAsync";
  return canShareMemory() ? undefined : "the browser refused a shared memory";
}

export function singleBuild(relaxedSimd: boolean | undefined): "relaxed" | "simd128" {
  return relaxedSimd !== false && hasRelaxedSimd() ? "relaxed" : "simd128";
}
