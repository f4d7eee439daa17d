import { errorFields } from "./error.js";
import type { Answer, Call, EngineCalls } from "./protocol.js";
import type { Peer } from "./spawn.js";

/** A peer that answers with `calls`, in this thread. */
export function peerOf(calls: EngineCalls, terminate: () => void): Peer<Answer> {
  const respond = async ({ id, method, args }: Call): Promise<Answer> => {
    try {
      return { id, value: await Reflect.apply(calls[method as keyof EngineCalls], undefined, args) };
    } catch (cause) {
      return { id, error: errorFields(cause) };
    }
  };
  const peer: Peer<Answer> = {
    post: (call) => void respond(call as Call).then((answer) => peer.onMessage?.(answer)),
    terminate,
  };
  return peer;
}
