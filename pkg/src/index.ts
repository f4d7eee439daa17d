export {
  type AgreeOptions,
  type AgreePair,
  type AgreeReport,
  type AgreeSettings,
  type AgreeToken,
  agree,
} from "./agree.js";
export { type CacheEntry, cache, type ModelCache } from "./cache.js";
export type { Completions, Embeddings, Engine } from "./engine.js";
export { type ErrorCode, SamebitError } from "./error.js";
export { load } from "./load.js";
export { normalize } from "./normalize.js";
export type * from "./openai.js";
export type * from "./options.js";
export type { Stream } from "./reply.js";
