/** What is known of a server's models. */

import type { EngineInfo } from "../options.js";
import type { Source, WasmInfo } from "../protocol.js";

/** A server may have other models beside its first. Until this device has loaded, only names can choose. */
export function likeliest(infos: WasmInfo[], source: Source): WasmInfo {
  const spelling = JSON.stringify(source);
  return infos.find(({ model }) => spelling.includes(model.replace(/.*\//, ""))) ?? infos[0] ?? noInfo();
}

/** None, if the two give the same answers. src/engine/trail.rs holds each moved stream to the same three. */
export function differences(server: WasmInfo, device: WasmInfo): string[] {
  const names = {
    modelDigest: "the digest of the model, its quantize and its template",
    systemFingerprint: "the fingerprint",
    contextLength: "contextLength",
  };
  const fields = (Object.keys(names) as (keyof typeof names)[]).filter((field) => server[field] !== device[field]);
  return fields.map((field) => `${names[field]} is ${server[field]} there and ${device[field]} here`);
}

export function noInfo(): EngineInfo {
  return {
    answeredBy: "nobody",
    model: "",
    modelDigest: "",
    adapters: [],
    architecture: "",
    inputs: [],
    route: "cpu",
    reason: "the server has not answered, and this device is not ready",
    device: "",
    exact: false,
    systemFingerprint: "",
    sampler: "cpu",
    threads: 0,
    contextLength: 0,
    maxSequences: 0,
    cacheTokens: 0,
    vocabularySize: 0,
    embeddingSize: null,
    reranks: false,
    memory: { weights: 0, kvCache: 0, kvCacheMax: 0 },
    kernels: null,
    checkMs: 0,
  };
}
