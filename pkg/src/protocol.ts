/** The messages between a caller and its engine, which as a rule is in a worker. */

import type { AssetUrls } from "./assets.js";
import type { ErrorFields } from "./error.js";
import type { ChatParams, PromptProgress } from "./openai.js";
import type { Counters, EngineEvent, EngineInfo, EngineStats, Inspection, Progress } from "./options.js";

export interface Files {
  /** What goes before each name, in messages. */
  folder: string;
  names: string[];
  blobs: Blob[];
}

/** `name` is `owner/repo` or a URL. Only Node has paths. */
export type Source = { name: string } | { path: string } | Files;

export type NamedSources = [name: string, source: Source][];

/** The server's routes that run a model, below `/v1`. */
export const KINDS = {
  chat: "/chat/completions",
  text: "/completions",
  embeddings: "/embeddings",
  rerank: "/rerank",
} as const;
export type RequestKind = keyof typeof KINDS;

/** The server's routes that run no model, below `/v1`. */
export const QUERIES = ["/chat/count", "/chat/render", "/tokenize", "/detokenize"] as const;
export type Query = (typeof QUERIES)[number];

/**
 * What a loaded model answers, in a worker, in another tab or on a server.
 * `handle` names a request; the caller chooses it, so that it can close one at any time.
 */
export interface EngineCalls {
  /** Returns whether the request asks for a stream. With `wantsProgress`, its reads send `RequestProgress`. */
  create(handle: number, kind: RequestKind, body: Uint8Array, wantsProgress: boolean): Promise<boolean>;
  read(handle: number): Promise<unknown>;
  close(handle: number): void;
  query(path: Query, body: Uint8Array): unknown;
  tokenize(text: string): number[] | Promise<number[]>;
  detokenize(tokens: Uint32Array): string | Promise<string>;
  modelList(): unknown;
  counters(): Counters | Promise<Counters>;
  stats(): EngineStats | Promise<EngineStats>;
  loseGpu(): void;
}

export interface Calls extends EngineCalls {
  /** Comes first, and then `name` or `beginAgreement`. */
  start(moved: AssetUrls): Promise<void>;
  /** Names the model for one of the next three, and returns the id that its entry in the cache would have. */
  name(source: Source, options: string, adapters: NamedSources, mmproj: Source | undefined): Promise<string>;
  load(): Promise<WasmInfo>;
  inspect(
    isCached: boolean,
  ): Promise<
    Omit<Inspection, "runs" | "error" | "cachedBytes"> & { error: ErrorFields | null; missingTowerBytes: number }
  >;
  download(): Promise<void>;
  /** Ends the load or the engine, and resolves once its GPU buffers have been destroyed. */
  stop(): Promise<void>;
  /** These are src/web/agree.rs. Settings, replies and reports go in as JSON. */
  beginAgreement(settings: string): ChatParams[];
  beginRoute(label: string, device: string): void;
  recordReply(reply: string): void;
  includeReport(label: string, report: string): void;
  finishAgreement(): [report: unknown, table: string];
}

/** As the wasm and the server give it. */
export type WasmInfo = Omit<EngineInfo, "answeredBy">;

export interface Call {
  id: number;
  method: keyof Calls;
  args: unknown[];
}

export type Notice = { progress: Progress } | { event: EngineEvent } | { info: EngineInfo };

/** Comes during a `read` of the request that `handle` names, before that read's answer. */
export interface RequestProgress {
  handle: number;
  prompt: PromptProgress;
}

export type Answer =
  | { id: number; value: unknown }
  | { id: number; error: ErrorFields }
  | { fatal: ErrorFields }
  | RequestProgress
  | Notice;

/** An engine's worker asks its parent for a further thread, which is to get this port. */
export interface ThreadRequest {
  threadPort: MessagePort;
}

/** What a thread reports on that port. "left" also stands for a thread that could not start. */
export type ThreadState = "listening" | "started" | "left";
