import type { EngineEvent, LoadOptions } from "./options.js";
import type { Notice } from "./protocol.js";

/** An app that does not listen should still learn of these. */
function warn(event: EngineEvent): void {
  const isFault = event.type === "not_cached" || event.type === "device_failed";
  if (isFault || event.type === "remote_failed" || event.type === "remote_mismatch") {
    console.warn(`samebit: ${event.message}`);
  }
}

/** Hands notices to a load's callbacks. What they throw must not stop a hand-over, or another caller's notice. */
export function listenerOf(options: Pick<LoadOptions, "onEvent" | "onProgress"> | undefined): (notice: Notice) => void {
  const { onProgress, onEvent = warn } = options ?? {};
  return (notice) => {
    try {
      if ("progress" in notice) onProgress?.(notice.progress);
      if ("event" in notice) onEvent?.(notice.event);
    } catch (error) {
      console.error("samebit: a load's callback threw", error);
    }
  };
}
