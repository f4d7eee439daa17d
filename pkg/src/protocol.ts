/** The messages between a page and its engine's worker. */

import type { ErrorFields } from "./error.js";
import type { Counters, EngineEvent, EngineInfo, Progress } from "./options.js";

/** A name or URL, or else files. */
export interface Source {
  name: string | undefined;
  names: string[];
  blobs: Blob[];
}

export type RequestKind = "chat" | "text" | "embeddings";

/** What the worker does. `handle` names a request; the page chooses it, so that it can close one at any time. */
export interface Calls {
  load(source: Source, options: string): Promise<EngineInfo>;
  /** Returns whether the request asks for a stream. */
  create(handle: number, kind: RequestKind, body: Uint8Array): Promise<boolean>;
  read(handle: number): Promise<unknown>;
  close(handle: number): void;
  tokenize(text: string): number[];
  detokenize(tokens: Uint32Array): string;
  modelList(): unknown;
  counters(): Counters;
  loseGpu(): void;
  /** Ends the load or the engine, and resolves once its GPU buffers have been destroyed. */
  stop(): Promise<void>;
}

export interface Call {
  id: number;
  method: keyof Calls;
  args: unknown[];
}

export type Notice = { progress: Progress } | { event: EngineEvent };

export type Answer =
  { id: number; value: unknown } | { id: number; error: ErrorFields } | { fatal: ErrorFields } | Notice;
