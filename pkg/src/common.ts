/** What both of the package's entries export. */

export type { AgreeOptions, AgreePair, AgreeReport, AgreeResult, AgreeSettings, AgreeToken } from "./agree.js";
export type { CacheEntry, CacheOptions, DownloadOptions, ModelCache } from "./cache.js";
export type { Completions, Embeddings, Engine } from "./engine.js";
export { type ErrorCode, SamebitError } from "./error.js";
export { normalize } from "./normalize.js";
export type * from "./openai.js";
export type * from "./openai-bodies.js";
export type * from "./options.js";
export type { Stream } from "./reply.js";
export type * from "./rerank.js";
