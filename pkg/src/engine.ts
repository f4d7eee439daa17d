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
} from "./openai.js";
import type { CallOptions, Counters, EngineInfo } from "./options.js";
import { Reply, Stream } from "./reply.js";

/** One of OpenAI's `create` calls. A request that cannot be answered is rejected at once, a streamed one too. */
export interface Completions<Params, Whole, Chunk> {
  create(body: Params & { stream: true }, options?: CallOptions): Promise<Stream<Chunk>>;
  create(body: Params & { stream?: false | null }, options?: CallOptions): Promise<Whole>;
  create(body: Params, options?: CallOptions): Promise<Whole | Stream<Chunk>>;
}

/** A loaded model. Calls may overlap: they run one at a time, and each gets the answer that it would get alone. */
export interface Engine {
  /** As it is now: a lost GPU changes it. */
  readonly info: EngineInfo;
  readonly chat: { readonly completions: Completions<ChatParams, ChatCompletion, ChatCompletionChunk> };
  readonly completions: Completions<CompletionParams, Completion, CompletionChunk>;
  /** Hand this to the `openai` client. It answers `/chat/completions`, `/completions` and `/models` of any base URL. */
  readonly fetch: (input: RequestInfo | URL, init?: RequestInit) => Promise<Response>;
  /** Control tokens that the text spells are recognised, and no BOS token is added. */
  tokenize(text: string): Promise<number[]>;
  detokenize(tokens: Iterable<number>): Promise<string>;
  counters(): Promise<Counters>;
  /** Destroys the GPU device before the next step, as a driver reset would, to try what follows. */
  loseGpu(): Promise<void>;
  /** Frees the model, and rejects every waiting and later call with `disposed`. Safe to call twice. */
  dispose(): Promise<void>;
}

export function makeEngine(connection: Connection, currentInfo: () => EngineInfo): Engine {
  const completions = <Params, Whole, Chunk>(isChat: boolean): Completions<Params, Whole, Chunk> => {
    const create = async (body: Params, options?: CallOptions): Promise<unknown> => {
      const bytes = new TextEncoder().encode(toJson(body, "invalid_request"));
      const reply = await Reply.open(connection, isChat, bytes, options?.signal);
      return reply.isStream ? new Stream(reply) : reply.whole();
    };
    return { create } as Completions<Params, Whole, Chunk>;
  };
  return {
    get info() {
      return currentInfo();
    },
    chat: { completions: completions(true) },
    completions: completions(false),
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
    loseGpu: () => connection.call("loseGpu", []),
    dispose() {
      const message = "the engine has been disposed of; load the model again";
      return connection.stop(new SamebitError({ code: "disposed", message, status: 503 }));
    },
  };
}
