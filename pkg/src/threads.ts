/**
 * Starts and ends the CPU route's further threads, on behalf of an engine's worker.
 *
 * The worker does not start them itself: on a busy machine, Firefox can block a worker for ever in `new Worker()`.
 */

import type { Answer, ThreadRequest, ThreadState } from "./protocol.js";
import type { Peer } from "./spawn.js";

export function withThreads(
  engine: Peer<Answer | ThreadRequest>,
  spawnThread: () => Promise<Peer<never>>,
): Peer<Answer> {
  const threads: Peer<never>[] = [];
  let hasEnded = false;

  async function startThread(request: ThreadRequest): Promise<void> {
    const thread = await spawnThread();
    if (hasEnded) return thread.terminate();
    threads.push(thread);
    thread.keepAlive?.(false);
    thread.onError = (cause) => peer.onError?.(cause);
    thread.post(request, [request.threadPort]);
  }

  const peer: Peer<Answer> = {
    post: (message) => engine.post(message),
    keepAlive: (isBusy) => engine.keepAlive?.(isBusy),
    terminate() {
      hasEnded = true;
      for (const worker of [engine, ...threads]) worker.terminate();
    },
  };
  engine.onError = (cause) => peer.onError?.(cause);
  engine.onMessage = (message) => {
    if ("threadPort" in message)
      startThread(message).catch(() => message.threadPort.postMessage("left" satisfies ThreadState));
    else peer.onMessage?.(message);
  };
  return peer;
}
