import type { Connection } from "../connection.js";
import type { Answer, EngineCalls } from "../protocol.js";
import { peerOf } from "../respond.js";
import type { Peer } from "../spawn.js";

/** One caller's part of a shared engine. Its handles are its own, so it can name no other caller's request. */
export function branchOf(engine: Connection): Peer<Answer> {
  const handles = new Map<number, number>();
  const calls: EngineCalls = {
    create(handle, kind, body, wantsProgress) {
      const own = engine.newId();
      handles.set(handle, own);
      engine.progressListeners.set(own, (prompt) => peer.onMessage?.({ handle, prompt }));
      return engine.call("create", [own, kind, body, wantsProgress]);
    },
    async read(handle) {
      const own = handles.get(handle);
      return own === undefined ? [] : engine.call("read", [own]);
    },
    close(handle) {
      const own = handles.get(handle);
      if (own === undefined) return;
      handles.delete(handle);
      engine.progressListeners.delete(own);
      // An engine that has ended holds nothing to close.
      engine.call("close", [own]).catch(() => {});
    },
    query: (path, body) => engine.call("query", [path, body]),
    tokenize: (text) => engine.call("tokenize", [text]),
    detokenize: (tokens) => engine.call("detokenize", [tokens]),
    modelList: () => engine.call("modelList", []),
    counters: () => engine.call("counters", []),
    stats: () => engine.call("stats", []),
    loseGpu: () => engine.call("loseGpu", []),
  };
  const peer = peerOf(calls, () => {
    for (const handle of handles.keys()) calls.close(handle);
  });
  return peer;
}
