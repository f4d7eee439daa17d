/** The grammar engine, a wasm module that is fetched on first use. src/web/grammars.rs calls this. */

import { type AssetUrls, compileWasm } from "../assets.js";

type Operation = "learn" | "compile" | "allowed" | "accept" | "fork" | "forget";

/** See grammar/src/module.rs. */
type Exports = Record<Operation, (id: number, argument: number) => number> & {
  memory: WebAssembly.Memory;
  buffer(length: number): number;
  buffer_length(): number;
};

export class GrammarEngine {
  readonly #moved: AssetUrls;
  #module: Promise<WebAssembly.Module> | undefined;
  #exports: Exports | undefined;
  #lastId = 0;
  /** Set by a request that has failed for want of `start`. */
  isWanted = false;
  knowsVocabulary = false;

  constructor(moved: AssetUrls) {
    this.#moved = moved;
  }

  async start(): Promise<void> {
    this.isWanted = false;
    this.#module ??= compileWasm("wasm/grammar.wasm", new URL("../wasm/grammar.wasm", import.meta.url), this.#moved);
    const module = await this.#module.catch((error) => {
      this.#module = undefined;
      throw error;
    });
    const { exports } = await WebAssembly.instantiate(module);
    this.#exports ??= exports as Exports;
  }

  /** An id for a new matcher, or 0 if the engine has yet to be started. */
  newId(): number {
    this.isWanted = !this.#exports;
    return this.#exports ? ++this.#lastId : 0;
  }

  /** Throws a string. A trap ends only this instance, and the next request starts another. */
  call(operation: Operation, id: number, argument: number, input: Uint8Array): Uint8Array {
    const wasm = this.#exports;
    if (!wasm) throw "another request's grammar broke the engine; try again";
    // The memory may grow in the call, and its address may be above 2 GiB.
    const buffer = (length: number): Uint8Array => {
      const address = wasm.buffer(length) >>> 0;
      return new Uint8Array(wasm.memory.buffer, address, length);
    };
    let status: number;
    try {
      buffer(input.length).set(input);
      status = wasm[operation](id, argument);
    } catch (cause) {
      [this.#exports, this.knowsVocabulary] = [undefined, false];
      throw `it is too complex (${String(cause)})`;
    }
    const output = buffer(wasm.buffer_length());
    if (status !== 0) throw new TextDecoder().decode(output);
    this.knowsVocabulary ||= operation === "learn";
    return output;
  }
}
