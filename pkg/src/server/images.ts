/** The image decoder, a wasm module that is fetched at the first image. src/web/images.rs calls this. */

import { type AssetUrls, compileWasm } from "../assets.js";

type Operation = "lay_out" | "cut";

/** See images/src/module.rs. */
type Exports = Record<Operation, (settingsLength: number) => number> & {
  memory: WebAssembly.Memory;
  buffer(length: number): number;
  buffer_length(): number;
};

export class ImageDecoder {
  readonly #moved: AssetUrls;
  #compiled: Promise<WebAssembly.Module> | undefined;
  #module: WebAssembly.Module | undefined;
  /** Set by a request that has failed for want of `start`. */
  isWanted = false;

  constructor(moved: AssetUrls) {
    this.#moved = moved;
  }

  /** The decoder is of no use until the engine has read the tower's settings, which `described` waits for. */
  async start(described: Promise<unknown>): Promise<void> {
    this.isWanted = false;
    const url = new URL("../wasm/images.wasm", import.meta.url);
    this.#compiled ??= compileWasm("wasm/images.wasm", url, this.#moved).catch((error) => {
      this.#compiled = undefined;
      throw error;
    });
    [this.#module] = await Promise.all([this.#compiled, described]);
  }

  isReady(): boolean {
    this.isWanted = !this.#module;
    return !this.isWanted;
  }

  /** Throws an error's code and message. Each call has an instance of its own, since wasm never gives memory back. */
  call(operation: Operation, settings: Uint8Array, url: Uint8Array): Uint8Array {
    let status: number;
    let output: Uint8Array;
    try {
      const wasm = new WebAssembly.Instance(this.#module as WebAssembly.Module).exports as Exports;
      // The memory may grow in the call, and its address may be above 2 GiB.
      const buffer = (length: number): Uint8Array => {
        const address = wasm.buffer(length) >>> 0;
        return new Uint8Array(wasm.memory.buffer, address, length);
      };
      const input = buffer(settings.length + url.length);
      input.set(settings);
      input.set(url, settings.length);
      status = wasm[operation](settings.length);
      output = buffer(wasm.buffer_length());
    } catch (cause) {
      throw {
        code: "invalid_request",
        message: `the file is damaged, or too large for this device (${String(cause)})`,
      };
    }
    if (status === 0) return output;
    const code = status === 1 ? "invalid_request" : "unsupported_parameter";
    throw { code, message: new TextDecoder().decode(output) };
  }
}
