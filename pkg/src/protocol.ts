/** The messages between a caller and its engine, which as a rule is in a worker. */

import type { AssetUrls } from "./assets.js";
import type { ErrorFields } from "./error.js";
import type { ChatParams, PromptProgress } from "./openai.js";
import type { Counters, EngineEvent, EngineInfo, EngineStats, Progress } from "./options.js";

export interface Files {
  /** What goes before each name, in messages. */
  folder: string;
  names: string[];
  blobs: Blob[];
}

/** `name` is `owner/repo` or a URL. Only Node has paths. */
export type Source = { name: string } | { path: string } | Files;

export type RequestKind = "chat" | "text" | "embeddings";

/** `handle` names a request; the caller chooses it, so that it can close one at any time. */
export interface Calls {
  /** Comes first, and then `load` or `beginAgreement`. */
  start(moved: AssetUrls): Promise<void>;
  load(source: Source, options: string): Promise<EngineInfo>;
  /** Returns whether the request asks for a stream. With `wantsProgress`, its reads send `RequestProgress`. */
  create(handle: number, kind: RequestKind, body: Uint8Array, wantsProgress: boolean): Promise<boolean>;
  read(handle: number): Promise<unknown>;
  close(handle: number): void;
  tokenize(text: string): number[];
  detokenize(tokens: Uint32Array): string;
  modelList(): unknown;
  counters(): Counters;
  stats(): EngineStats;
  loseGpu(): void;
  /** Ends the load or the engine, and resolves once its GPU buffers have been destroyed. */
  stop(): Promise<void>;
  /** These are src/web/agree.rs. Settings, replies and reports go in as JSON. */
  beginAgreement(settings: string): ChatParams[];
  beginRoute(label: string, device: string): void;
  recordReply(reply: string): void;
  includeReport(label: string, report: string): void;
  finishAgreement(): [report: unknown, table: string];
}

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
