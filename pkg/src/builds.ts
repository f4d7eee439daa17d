/** Chooses among the three builds of the wasm, so that a page fetches only the one that it uses. */

import type { LoadOptions } from "./options.js";

export interface Build {
  /** Each build has a worker of its own, since bundlers cannot split a worker's code. */
  startWorker(): Worker;
  /** Why there is one thread, where more were wanted. */
  singleBecause?: string;
}

const simd128 = (): Worker => new Worker(new URL("./workers/simd128.js", import.meta.url), { type: "module" });
const relaxed = (): Worker => new Worker(new URL("./workers/relaxed.js", import.meta.url), { type: "module" });
const threaded = (): Worker => new Worker(new URL("./workers/threads.js", import.meta.url), { type: "module" });

/** A module whose one function runs `i16x8.relaxed_dot_i8x16_i7x16_s`. */
const RELAXED_PROBE = "0061736d01000000 01060160017b017b 03020100 0a0b010900 2000 2000 fd9202 0b";

/** Beyond this, decoding waits on memory and more threads only wait with it. */
const MAX_DEFAULT_THREADS = 8;

export function hasRelaxedSimd(): boolean {
  return WebAssembly.validate(Uint8Array.from(RELAXED_PROBE.match(/\w\w/g) ?? [], (byte) => Number.parseInt(byte, 16)));
}

/** Half of a large count is hyperthreads or slow cores, which hold the others up. */
export function defaultThreads(): number {
  const cores = globalThis.navigator?.hardwareConcurrency || 1;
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

function obstacleToThreads(relaxedSimd: boolean | undefined): string | undefined {
  if (!globalThis.crossOriginIsolated) return "the page is not cross-origin isolated";
  if (relaxedSimd === false) return "relaxedSimd is off";
  if (!hasRelaxedSimd() || !("waitAsync" in Atomics)) return "this browser lacks relaxed SIMD or Atomics.waitAsync";
  return canShareMemory() ? undefined : "the browser refused a shared memory";
}

export function chooseBuild({ route, threads, relaxedSimd }: LoadOptions): Build {
  const single = relaxedSimd !== false && hasRelaxedSimd() ? relaxed : simd128;
  if (threads === 1) return { startWorker: single };
  const singleBecause = route === "gpu" ? "it was loaded for the GPU" : obstacleToThreads(relaxedSimd);
  return singleBecause ? { startWorker: single, singleBecause } : { startWorker: threaded };
}
