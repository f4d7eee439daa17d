import type { Connection } from "./connection.js";
import { invalid, SamebitError } from "./error.js";
import { engineFetch } from "./fetch.js";
import { toJson } from "./json.js";
import type {
  ChatCompletion,
  ChatCompletionChunk,
  ChatParams,
  Completion,
  CompletionChunk,
  CompletionParams,
  EmbeddingList,
  EmbeddingParams,
  Tool,
} from "./openai.js";
import type { CallOptions, Counters, EngineInfo, EngineStats } from "./options.js";
import type { RequestKind } from "./protocol.js";
import { Reply, Stream } from "./reply.js";

/** One of OpenAI's `create` calls. A request that cannot be answered is rejected at once, a streamed one too. */
export interface Completions<Params, Whole, Chunk> {
  create(body: Params & { stream: true }, options?: CallOptions): Promise<Stream<Chunk>>;
  create(body: Params & { stream?: false | null }, options?: CallOptions): Promise<Whole>;
  create(body: Params, options?: CallOptions): Promise<Whole | Stream<Chunk>>;
}

/** Only a request with tools can get a message without content. */
type ToolCompletions = Completions<
  ChatParams & { tools: readonly Tool[] },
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
  /** As it is now: a lost GPU changes it. */
  readonly info: EngineInfo;
  readonly chat: {
    readonly completions: ToolCompletions & Completions<ChatParams, ChatCompletion, ChatCompletionChunk>;
  };
  readonly completions: Completions<CompletionParams, Completion, CompletionChunk>;
  /** For an embedding model, which answers nothing else. */
  readonly embeddings: Embeddings;
  /** Hand this to the `openai` client. It answers the server's routes below any base URL. */
  readonly fetch: (input: RequestInfo | URL, init?: RequestInit) => Promise<Response>;
  /** Control tokens that the text spells are recognised, and no BOS token is added. */
  tokenize(text: string): Promise<number[]>;
  detokenize(tokens: Iterable<number>): Promise<string>;
  counters(): Promise<Counters>;
  stats(): Promise<EngineStats>;
  /** Destroys the GPU device before the next step, as a driver reset would, to try what follows. */
  loseGpu(): Promise<void>;
  /** Frees the model, and rejects every waiting and later call with `disposed`. Safe to call twice. */
  dispose(): Promise<void>;
}

export function makeEngine(connection: Connection, currentInfo: () => EngineInfo): Engine {
  const completions = <Params, Whole, Chunk>(kind: RequestKind): Completions<Params, Whole, Chunk> => {
    const create = async (body: Params, options?: CallOptions): Promise<unknown> => {
      const { signal, onProgress } = options ?? {};
      if (onProgress && typeof onProgress !== "function") {
        throw invalid("invalid_option", "onProgress must be a function", "onProgress");
      }
      const bytes = new TextEncoder().encode(toJson(body, "invalid_request"));
      const reply = await Reply.open(connection, kind, bytes, { signal, onProgress });
      return reply.isStream ? new Stream(reply, onProgress) : reply.whole(onProgress);
    };
    return { create } as Completions<Params, Whole, Chunk>;
  };
  return {
    get info() {
      return currentInfo();
    },
    chat: { completions: completions("chat") } as Engine["chat"],
    completions: completions("text"),
    embeddings: completions("embeddings") as Embeddings,
    fetch: (input, init) => engineFetch(connection, input, init),
    async tokenize(text) {
      if (typeof text !== "string") throw invalid("invalid_request", "tokenize takes a string");
      return connection.call("tokenize", [text]);
    },
    async detokenize(tokens) {
      const ids = Symbol.iterator in Object(tokens) ? Array.from(tokens) : undefined;
      if (!ids?.every((id) => typeof id === "number" && id === id >>> 0)) {
        throw invalid("invalid_request", "detokenize takes a list of token ids");
      }
      return connection.call("detokenize", [Uint32Array.from(ids)]);
    },
    counters: () => connection.call("counters", []),
    stats: () => connection.call("stats", []),
    loseGpu: () => connection.call("loseGpu", []),
    dispose() {
      const message = "the engine has been disposed of; load the model again";
      return connection.stop(new SamebitError({ code: "disposed", message, status: 503 }));
    },
  };
}
