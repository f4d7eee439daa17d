import type { SamebitError } from "./error.js";
import type { ChatParams, CompletionParams, EmbeddingParams, PromptProgress } from "./openai.js";

/**
 * `owner/repo`, `owner/repo:Q8_0`, the URL of a GGUF file or of a Hugging Face folder, a GGUF file's `Blob`, or a
 * folder's `File`s. In Node, also the path of a file or a folder.
 */
export type ModelSource = string | URL | Blob | Iterable<Blob> | ArrayLike<Blob>;

export interface Progress {
  /** `header` reads settings and the tokenizer, `prepare` compiles and checks the device, `weights` downloads. */
  phase: "header" | "prepare" | "weights";
  /** Bytes of weights; `total` is 0 until the header has been read. */
  loaded: number;
  total: number;
}

/** None of these needs an answer: the engine goes on by itself. */
export type EngineEvent =
  /** A download failed, and is tried again after a wait. */
  | { type: "retry"; message: string; waitMs: number }
  /** Another tab or process is downloading the model, and this load goes on after it. */
  | { type: "waiting"; message: string }
  /** Storage is absent, full or failing. */
  | { type: "not_cached"; message: string }
  | { type: "gpu_lost"; message: string }
  /** The model runs again after a loss. */
  | { type: "recovered"; info: EngineInfo }
  /** This and the rest come only with `remote`. This device answers from now on. */
  | { type: "handover"; message: string; info: EngineInfo }
  /** The server has another model, fingerprint or context length. Answers that it has begun end there. */
  | { type: "remote_mismatch"; message: string }
  /** The server does not answer. Calls wait for it, or for this device. */
  | { type: "remote_failed"; message: string }
  /** This device cannot run the model, so the server goes on answering. */
  | { type: "device_failed"; message: string; error: SamebitError };

/** Any field of a request, but those that say what is asked or what shape the reply has. */
export type Defaults = Omit<ChatParams, "messages" | "stream" | "logprobs"> &
  Pick<CompletionParams, "echo"> &
  Pick<EmbeddingParams, "dimensions" | "truncate"> & { logprobs?: boolean | number | null };

/** A file that the package loads while it runs, by its path below `pkg/dist`. */
export type AssetFile =
  | `workers/${"simd128" | "relaxed" | "threads" | "thread" | "simd128-threads" | "simd128-thread"}.js`
  | `wasm/${"simd128" | "relaxed" | "threads" | "simd128-threads"}/samebit_bg.wasm`
  | `wasm/${"grammar" | "images"}.wasm`;

export interface AssetOptions {
  /**
   * Where the workers and the wasm are, if not beside the package's code: the URL of a copy of its `pkg/dist` folder,
   * or a function that gives a file's URL, and nothing for a file that has not moved.
   */
  assets?: string | URL | ((file: AssetFile) => string | URL | undefined);
}

export interface LoadOptions extends AssetOptions {
  /** `auto`, the default, takes a hardware GPU that passes the device check, and else the CPU. */
  route?: "auto" | "gpu" | "cpu";
  /**
   * What safetensors weights become while they load; `q8_0` by default. A GGUF file is used as it is.
   * `int8` makes all of an encoder's matrices integers, from either kind of file. For other models it is `q8_0`.
   */
  quantize?: "q8_0" | "q4_0" | "int8" | "none";
  /** Tokens of prompt and answer together. By default the model's, at most 4,096. */
  contextLength?: number;
  /** A Jinja template that replaces the model's own, for a file whose template is absent or broken. */
  chatTemplate?: string;
  /** LoRA adapters, each a PEFT folder or a GGUF file. A request chooses one by giving its name as `model`. */
  adapters?: Record<string, ModelSource>;
  /** With `"image"`, the vision tower is loaded now, and not at the first image. */
  inputs?: readonly ("text" | "image")[];
  /** A GGUF model's vision tower, in place of the `mmproj` file in its repository or among its files. */
  mmproj?: string | URL | Blob;
  /** For the CPU route. More than one needs a cross-origin isolated page; `info` says how many there are, and why. */
  threads?: number;
  /** `false` takes the plain SIMD build even where the browser has relaxed SIMD. The result is the same. */
  relaxedSimd?: boolean;
  /** `false` stops the CPU route from drafting tokens from the context. The result is the same. */
  speculate?: boolean;
  /** `default` stays within what every WebGPU device has. */
  limits?: "adapter" | "default";
  /** Forces variants of the GPU's kernels, as in `dot=float,tile=32`. The result is the same. */
  kernels?: string;
  /** Refuses a GPU whose results are close to the other routes' but not equal. */
  requireExact?: boolean;
  /** `cpu` draws tokens on the CPU while the model stays on the GPU. The result is the same. */
  sampler?: "auto" | "cpu";
  /** How many requests may be running or waiting at once; 64 by default. */
  maxQueue?: number;
  /**
   * How many sequences may share a step, from 1 to 64; 8 by default. A sequence is one choice, or one text to embed.
   * With 1, requests run one at a time, in order. The result is the same.
   */
  maxSequences?: number;
  /**
   * Positions that the KV cache may hold, of running requests and cached prompts together; at least `contextLength`.
   * By default twice that, where memory allows. Memory is taken only as it is needed.
   */
  cacheTokens?: number;
  /** Fields for the requests that leave them out, those through `engine.fetch` too. */
  defaults?: Defaults;
  /** Uses one engine for this source and these options, across modules, hot reloads and tabs. */
  shared?: boolean;
  /**
   * The base URL of a `samebit serve` with the same model, as a rule ending in `/v1`. The load resolves at once, and
   * prompts go to that server until this device can answer them.
   */
  remote?: string | URL;
  /** The `--api-key` of that server. It is sent there, and nowhere else. */
  remoteKey?: string;
  /** What `owner/repo` refers to; https://huggingface.co by default. */
  hub?: string;
  /** Sent to the hub, and nowhere else. */
  token?: string;
  /** Downloads are kept, and used without asking the server. `"update"` first asks it for newer files. */
  cache?: boolean | "update";
  /** Is called during the load, and for as long as the engine lives. */
  onEvent?: (event: EngineEvent) => void;
  onProgress?: (progress: Progress) => void;
  /** Stops the load. It has no effect on the engine afterwards. */
  signal?: AbortSignal;
}

export interface EngineInfo {
  /** The other fields describe this answerer. It is `nobody` while a `remote` and this device are both awaited. */
  answeredBy: "device" | "server" | "nobody";
  model: string;
  /** Of the weights, `quantize`, adapters, settings, tokenizer and chat template. It is the same on every route. */
  modelDigest: string;
  /** The names of the load option `adapters`. */
  adapters: string[];
  architecture: string;
  /** `text`, and `image` for a model with a vision tower, loaded or not. */
  inputs: string[];
  route: "gpu" | "cpu";
  /** Why this route was chosen. */
  reason: string;
  /** The adapter's name, or the CPU's instruction set. */
  device: string;
  /** Whether results have the bits of every other route. */
  exact: boolean;
  systemFingerprint: string;
  /** Where tokens are drawn. A plain argmax always runs on `route`. */
  sampler: "gpu" | "cpu";
  threads: number;
  contextLength: number;
  maxSequences: number;
  cacheTokens: number;
  vocabularySize: number;
  /** Set for a model that embeds texts. */
  embeddingSize: number | null;
  /** Whether the model scores documents against a query. */
  reranks: boolean;
  /** In bytes. `kvCache` is the size of one full context, and `kvCacheMax` the size that the KV cache may grow to. */
  memory: { weights: number; kvCache: number; kvCacheMax: number };
  /** The variants of a GPU's kernels, as the load option of this name spells them; `null` on the CPU. */
  kernels: string | null;
  /** How long the device check ran; 0 on the CPU. */
  checkMs: number;
}

/** What `load` would do with the same arguments. What cannot be known after an `error` is null, or 0. */
export interface Inspection {
  runs: boolean;
  /** What `load` would be rejected with. */
  error: SamebitError | null;
  /** A `text` model has no chat template, and does raw completions. */
  kind: "chat" | "text" | "embedding" | "rerank" | null;
  inputs: string[];
  contextLength: number;
  /** The size of the model's files, cached or not; 0 for files that are on this device. */
  downloadBytes: number;
  /** How much of that is in the cache. */
  cachedBytes: number;
  memory: EngineInfo["memory"] | null;
  route: "gpu" | "cpu" | null;
}

/** Running totals of the current GPU's work; all 0 on the CPU route. */
export interface Counters {
  dispatches: number;
  submits: number;
  /** Buffers, bind groups and pipelines. */
  objectsMade: number;
  bytesReadBack: number;
  /** Waits for results. One serves all that were under way when it began. */
  readbacks: number;
}

/** What the scheduler has done so far, on either route. */
export interface EngineStats {
  steps: number;
  /** Steps that held more than one sequence. */
  batchedSteps: number;
  /** The most sequences that one step has held. */
  mostSequences: number;
  /** What the KV cache has allocated now; at most `info.memory.kvCacheMax`. */
  cacheBytes: number;
  /** How many images the vision tower has encoded. */
  encodedImages: number;
}

export interface CallOptions {
  signal?: AbortSignal | null | undefined;
  /**
   * Is told how much of the prompt has been computed, whether or not the reply is streamed, and never after the request
   * has ended. An exception from it is logged, and the request goes on.
   */
  onProgress?: ((progress: PromptProgress) => void) | null | undefined;
}
