/// <reference lib="esnext.disposable" preserve="true" />

import { type Answerers, call, maySee } from "./answerers.js";
import { invalid } from "./error.js";
import { engineFetch } from "./fetch.js";
import { bytesWithImages } from "./images.js";
import { requestBytes } from "./json.js";
import type {
  ChatCompletion,
  ChatCompletionChunk,
  Completion,
  CompletionChunk,
  EmbeddingList,
  EmbeddingParams,
} from "./openai.js";
import type { ChatBody, CompletionBody, ToolBody } from "./openai-bodies.js";
import type { CallOptions, Counters, EngineInfo, EngineStats } from "./options.js";
import type { Query, RequestKind } from "./protocol.js";
import { query } from "./query.js";
import { Reply, Stream } from "./reply.js";
import type { Ranking, RerankParams } from "./rerank.js";

/** One of OpenAI's `create` calls. A request that cannot be answered is rejected at once, a streamed one too. */
export interface Completions<Params, Whole, Chunk> {
  create(body: Params & { stream: true }, options?: CallOptions): Promise<Stream<Chunk>>;
  create(body: Params & { stream?: false | null }, options?: CallOptions): Promise<Whole>;
  create(body: Params, options?: CallOptions): Promise<Whole | Stream<Chunk>>;
}

/** Only a request with tools can get a message without content. */
type ToolCompletions = Completions<
  ChatBody & { tools: readonly ToolBody[] },
  ChatCompletion<string | null>,
  ChatCompletionChunk
>;

export interface Embeddings {
  create(body: EmbeddingParams & { encoding_format: "base64" }, options?: CallOptions): Promise<EmbeddingList<string>>;
  create(body: EmbeddingParams, options?: CallOptions): Promise<EmbeddingList>;
}

/**
 * A loaded model. Calls may overlap: they share steps and may end in any order, and each gets the answer that it would
 * get alone.
 */
export interface Engine {
  /** As it is now: a lost GPU changes it, and so does a hand-over from the server. */
  readonly info: EngineInfo;
  readonly chat: {
    readonly completions: ToolCompletions & Completions<ChatBody, ChatCompletion, ChatCompletionChunk>;
    /** How many tokens the request's prompt has, even if they are too many. It does not wait in the queue. */
    count(body: ChatBody, options?: Pick<CallOptions, "signal">): Promise<number>;
    /** The text of the request's prompt. */
    render(body: ChatBody, options?: Pick<CallOptions, "signal">): Promise<string>;
  };
  readonly completions: Completions<CompletionBody, Completion, CompletionChunk>;
  /** For an embedding model, which answers nothing else. */
  readonly embeddings: Embeddings;
  /** For a cross-encoder, which answers nothing else. */
  rerank(body: RerankParams, options?: CallOptions): Promise<Ranking>;
  /** Hand this to the `openai` client. It answers the server's routes below any base URL. */
  readonly fetch: (input: RequestInfo | URL, init?: RequestInit) => Promise<Response>;
  /** Control tokens that the text spells are recognised, and no BOS token is added. */
  tokenize(text: string): Promise<number[]>;
  detokenize(tokens: Iterable<number>): Promise<string>;
  counters(): Promise<Counters>;
  stats(): Promise<EngineStats>;
  /** Destroys the GPU device before the next step, as a driver reset would, to try what follows. */
  loseGpu(): Promise<void>;
  /**
   * Frees the model, unless it is shared and others use it. Every waiting and later call is rejected with `disposed`.
   * Safe to call twice.
   */
  dispose(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

export function makeEngine(answerers: Answerers): Engine {
  // Where a browser lacks the symbol, compilers of `await using` look for this one.
  const asyncDispose: typeof Symbol.asyncDispose = Symbol.asyncDispose ?? Symbol.for("Symbol.asyncDispose");
  // A model that takes no images refuses them by name, so none is read for it.
  const bytesOf = (body: unknown, signal: CallOptions["signal"]): Uint8Array | Promise<Uint8Array> =>
    maySee(answerers) ? bytesWithImages(body, signal) : requestBytes(body);
  const ask = async <Answer>(path: Query, body: ChatBody, options?: CallOptions): Promise<Answer> =>
    (await query(answerers, path, await bytesOf(body, options?.signal), options?.signal ?? undefined)) as Answer;
  const completions = <Params, Whole, Chunk>(kind: RequestKind): Completions<Params, Whole, Chunk> => {
    const create = async (body: Params, options?: CallOptions): Promise<unknown> => {
      const { signal, onProgress } = options ?? {};
      if (onProgress && typeof onProgress !== "function") {
        throw invalid("invalid_option", "onProgress must be a function", "onProgress");
      }
      const bytes = bytesOf(body, signal);
      const reply = await Reply.open(answerers, kind, bytes instanceof Promise ? await bytes : bytes, {
        signal,
        onProgress,
      });
      return reply.isStream ? new Stream(reply, onProgress) : reply.whole(onProgress);
    };
    return { create } as Completions<Params, Whole, Chunk>;
  };
  return {
    get info() {
      return answerers.info;
    },
    chat: {
      completions: completions("chat") as Engine["chat"]["completions"],
      count: async (body, options) => (await ask<{ count: number }>("/chat/count", body, options)).count,
      render: async (body, options) => (await ask<{ prompt: string }>("/chat/render", body, options)).prompt,
    },
    completions: completions("text"),
    embeddings: completions("embeddings") as Embeddings,
    rerank: completions("rerank").create as Engine["rerank"],
    fetch: (input, init) => engineFetch(answerers, input, init),
    async tokenize(text) {
      if (typeof text !== "string") throw invalid("invalid_request", "tokenize takes a string");
      return call(answerers, "tokenize", [text]);
    },
    async detokenize(tokens) {
      const ids = Symbol.iterator in Object(tokens) ? Array.from(tokens) : undefined;
      if (!ids?.every((id) => typeof id === "number" && id === id >>> 0)) {
        throw invalid("invalid_request", "detokenize takes a list of token ids");
      }
      return call(answerers, "detokenize", [Uint32Array.from(ids)]);
    },
    counters: () => call(answerers, "counters", []),
    stats: () => call(answerers, "stats", []),
    loseGpu: () => call(answerers, "loseGpu", []),
    dispose: () => answerers.dispose(),
    [asyncDispose]: () => answerers.dispose(),
  };
}
