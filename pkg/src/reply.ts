import type { Connection } from "./connection.js";
import { invalid, SamebitError } from "./error.js";
import type { PromptProgress } from "./openai.js";
import type { CallOptions } from "./options.js";
import type { RequestKind } from "./protocol.js";

type OnProgress = CallOptions["onProgress"];

/**
 * A request that the worker has accepted. It runs once it is read, and ends when `controller` is aborted.
 *
 * Each read is given `onProgress` anew. A reply that kept the callback would keep whatever that refers to, and so
 * perhaps its own stream, which `closeWhenForgotten` could then never free.
 */
export class Reply {
  readonly controller = new AbortController();
  readonly #connection: Connection;
  readonly #handle: number;
  readonly #signal: AbortSignal | null | undefined;
  readonly #abort = (): void => this.controller.abort(this.#signal?.reason);
  isStream = false;

  private constructor(connection: Connection, signal: AbortSignal | null | undefined) {
    this.#connection = connection;
    this.#handle = connection.newId();
    this.#signal = signal;
    this.controller.signal.addEventListener("abort", () => this.close());
    signal?.addEventListener("abort", this.#abort);
    if (signal?.aborted) this.#abort();
  }

  static async open(
    connection: Connection,
    kind: RequestKind,
    body: Uint8Array,
    { signal, onProgress }: CallOptions,
  ): Promise<Reply> {
    const reply = new Reply(connection, signal);
    const wantsProgress = Boolean(onProgress);
    try {
      reply.isStream = await connection.call(
        "create",
        [reply.#handle, kind, body, wantsProgress],
        reply.controller.signal,
      );
      return reply;
    } catch (error) {
      reply.close();
      throw error;
    }
  }

  async whole(onProgress?: OnProgress): Promise<unknown> {
    try {
      return await this.#read(onProgress);
    } finally {
      this.close();
    }
  }

  /** At least one chunk, or none at the end. */
  async chunks(onProgress?: OnProgress): Promise<unknown[]> {
    return (await this.#read(onProgress)) as unknown[];
  }

  close(): void {
    this.#signal?.removeEventListener("abort", this.#abort);
    // A worker that has ended holds nothing to close.
    this.#connection.call("close", [this.#handle]).catch(() => {});
  }

  async #read(onProgress: OnProgress): Promise<unknown> {
    const { progressListeners } = this.#connection;
    progressListeners.set(this.#handle, (progress) => this.#report(progress, onProgress));
    try {
      return await this.#connection.call("read", [this.#handle], this.controller.signal);
    } finally {
      progressListeners.delete(this.#handle);
    }
  }

  #report(progress: PromptProgress, onProgress: OnProgress): void {
    if (this.controller.signal.aborted) return;
    try {
      onProgress?.(progress);
    } catch (error) {
      // Uncaught in a message handler, it would end a Node process, and every other request with it.
      console.error("samebit: onProgress threw", error);
    }
  }
}

let forgotten: FinalizationRegistry<Reply> | undefined;

/** Frees a reply once nothing can read it any more. */
export function closeWhenForgotten(reader: object, reply: Reply): void {
  forgotten ??= new FinalizationRegistry((reply) => reply.close());
  forgotten.register(reader, reply);
}

/**
 * Chunks to read once with `for await`. As in OpenAI's client, leaving the loop ends the request, and an abort ends
 * the loop without an error.
 */
export class Stream<Chunk> implements AsyncIterable<Chunk> {
  /** Aborting it ends the request. */
  readonly controller: AbortController;
  readonly #reply: Reply;
  readonly #onProgress: OnProgress;
  #taken = false;

  constructor(reply: Reply, onProgress?: OnProgress) {
    this.#reply = reply;
    this.#onProgress = onProgress;
    this.controller = reply.controller;
    closeWhenForgotten(this, reply);
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Chunk, void> {
    if (this.#taken) throw invalid("invalid_request", "a stream can be read only once");
    this.#taken = true;
    const read = (): Promise<unknown[]> => this.#reply.chunks(this.#onProgress);
    try {
      for (let chunks = await read(); chunks.length > 0; chunks = await read()) {
        for (const chunk of chunks) {
          if (this.controller.signal.aborted) return;
          yield chunk as Chunk;
        }
      }
    } catch (error) {
      if (!(error instanceof SamebitError && error.code === "aborted")) throw error;
    } finally {
      this.#reply.close();
    }
  }
}
