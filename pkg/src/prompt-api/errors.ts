/** The exceptions that a page written for a browser's own model expects. */

import { SamebitError } from "../error.js";

/** Has `requested` and `quota` also where `QuotaExceededError` is not yet a class. */
export function quotaError(requested: number, quota: number): DOMException {
  const message = `the input needs ${requested} tokens, and ${quota} are left`;
  const { QuotaExceededError } = globalThis as {
    QuotaExceededError?: new (message: string, counts: object) => DOMException;
  };
  if (QuotaExceededError) return new QuotaExceededError(message, { requested, quota });
  return Object.assign(new DOMException(message, "QuotaExceededError"), { requested, quota });
}

function nameOf({ code }: SamebitError): string {
  if (code.startsWith("unsupported_") || code === "no_chat_template" || code === "gpu_unavailable") {
    return "NotSupportedError";
  }
  if (code === "read_failed" || code === "model_not_found" || code === "upstream_failed") return "NetworkError";
  return code === "access_denied" ? "NotAllowedError" : "OperationError";
}

/** The `SamebitError` stays at hand, as the `cause`. */
export function toDomError(cause: unknown, signal: AbortSignal | undefined): unknown {
  if (signal?.aborted) return signal.reason;
  if (!(cause instanceof SamebitError)) return cause;
  if (cause.code === "invalid_request" || cause.code === "invalid_option")
    return new TypeError(cause.message, { cause });
  return Object.assign(new DOMException(cause.message, nameOf(cause)), { cause });
}
