import type { Answerers } from "./answerers.js";
import { invalid, SamebitError } from "./error.js";
import { type Asked, Exchange } from "./exchange.js";
import type { PromptProgress } from "./openai.js";
import type { CallOptions } from "./options.js";
import type { RequestKind } from "./protocol.js";

type OnProgress = CallOptions["onProgress"];

/**
 * A request that has been accepted. It runs once it is read, and ends when `controller` is aborted.
 *
 * Each read is given `onProgress` anew. A reply that kept the callback would keep whatever that refers to, and so
 * perhaps its own stream, which `closeWhenForgotten` could then never free.
 */
export class Reply {
  readonly controller = new AbortController();
  readonly #exchange: Exchange;
  readonly #signal: AbortSignal | null | undefined;
  readonly #abort = (): void => this.controller.abort(this.#signal?.reason);

  private constructor(answerers: Answerers, asked: Asked, signal: AbortSignal | null | undefined) {
    this.#exchange = new Exchange(answerers, asked, this.controller.signal);
    this.#signal = signal;
    this.controller.signal.addEventListener("abort", () => this.close());
    signal?.addEventListener("abort", this.#abort);
    if (signal?.aborted) this.#abort();
  }

  static async open(
    answerers: Answerers,
    kind: RequestKind,
    body: Uint8Array,
    { signal, onProgress }: CallOptions,
  ): Promise<Reply> {
    const reply = new Reply(answerers, { kind, body, wantsProgress: Boolean(onProgress) }, signal);
    try {
      await reply.#exchange.open();
      return reply;
    } catch (error) {
      reply.close();
      throw error;
    }
  }

  get isStream(): boolean {
    return this.#exchange.isStream;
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
    this.#exchange.close();
  }

  #read(onProgress: OnProgress): Promise<unknown> {
    return this.#exchange.read((progress) => this.#report(progress, onProgress));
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
