/** Chooses among the three builds of the wasm, so that a page fetches only the one that it uses. */

import type { LoadOptions } from "./options.js";
import type * as Exports from "./wasm/simd128/samebit.js";

export type Wasm = Pick<typeof Exports, "load" | "WebAgreement">;

/** What a helper thread needs to share the engine's memory. */
export interface Shared {
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
}

export interface Build {
  wasm: Wasm;
  /** Set in the build with threads. */
  shared?: Shared;
  /** Why there is one thread, where more were wanted. */
  singleBecause?: string;
}

/** A module whose one function runs `i16x8.relaxed_dot_i8x16_i7x16_s`. */
const RELAXED_PROBE = "0061736d01000000 01060160017b017b 03020100 0a0b010900 2000 2000 fd9202 0b";

/** Beyond this, decoding waits on memory and more threads only wait with it. */
const MAX_DEFAULT_THREADS = 8;

function hasRelaxedSimd(): boolean {
  return WebAssembly.validate(Uint8Array.from(RELAXED_PROBE.match(/\w\w/g) ?? [], (byte) => Number.parseInt(byte, 16)));
}

/** Half of a large count is hyperthreads or slow cores, which hold the others up. */
export function defaultThreads(): number {
  const cores = navigator.hardwareConcurrency || 1;
  return Math.min(cores, Math.max(4, Math.floor(cores / 2)), MAX_DEFAULT_THREADS);
}

export async function singleThreaded(relaxedSimd = true): Promise<Wasm> {
  const wasm = await (relaxedSimd && hasRelaxedSimd()
    ? import("./wasm/relaxed/samebit.js")
    : import("./wasm/simd128/samebit.js"));
  await wasm.default();
  return wasm;
}

async function threaded(): Promise<Build> {
  const wasm = await import("./wasm/threads/samebit.js");
  const { memory } = await wasm.default();
  return { wasm, shared: { module: wasm.compiledModule(), memory } };
}

function obstacleToThreads(relaxedSimd: boolean): string | undefined {
  if (!crossOriginIsolated) return "the page is not cross-origin isolated";
  if (!relaxedSimd) return "relaxedSimd is off";
  return hasRelaxedSimd() && "waitAsync" in Atomics
    ? undefined
    : "this browser lacks relaxed SIMD or Atomics.waitAsync";
}

export async function chooseBuild({ route, threads, relaxedSimd }: LoadOptions): Promise<Build> {
  const isRelaxed = relaxedSimd !== false;
  if (route === "gpu" || (threads ?? defaultThreads()) === 1) return { wasm: await singleThreaded(isRelaxed) };
  let singleBecause = obstacleToThreads(isRelaxed);
  try {
    if (singleBecause === undefined) return await threaded();
  } catch (cause) {
    // Phones may refuse to reserve a shared memory's address space.
    singleBecause = `the build with threads did not start (${cause})`;
  }
  return { wasm: await singleThreaded(isRelaxed), singleBecause };
}
