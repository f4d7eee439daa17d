/** Runs an engine in the caller's thread, behind the same messages as in a worker. */

import { type ChooseBuild, singleBuild } from "./builds.js";
import type { Answer, Call } from "./protocol.js";
import { relaxed } from "./server/relaxed.js";
import { Server } from "./server/server.js";
import { simd128 } from "./server/simd128.js";
import type { Peer } from "./spawn.js";

export const inThread: ChooseBuild = ({ threads, relaxedSimd }) => ({
  singleBecause: threads === 1 ? undefined : "it runs in its caller's thread",
  async start() {
    // Neither side is entered while the other is running.
    const answer = (message: Answer): void => queueMicrotask(() => peer.onMessage?.(message));
    const server = new Server({ simd128, relaxed }[singleBuild(relaxedSimd)], answer);
    const peer: Peer<Answer> = {
      post: (call) => queueMicrotask(() => server.respond(call as Call)),
      terminate: () => server.close(),
    };
    return peer;
  },
});
