/** docs/errors.md says what each code means. */
export type ErrorCode =
  | "invalid_request"
  | "unsupported_parameter"
  | "context_length_exceeded"
  | "no_chat_template"
  | "template_failed"
  | "invalid_api_key"
  | "origin_not_allowed"
  | "unknown_route"
  | "method_not_allowed"
  | "body_too_large"
  | "queue_full"
  | "aborted"
  | "numerical_error"
  | "gpu_failed"
  | "out_of_memory"
  | "internal_error"
  | "upstream_failed"
  | "disposed"
  | "invalid_option"
  | "model_not_found"
  | "access_denied"
  | "read_failed"
  | "not_a_model"
  | "truncated_file"
  | "invalid_model"
  | "unsupported_architecture"
  | "unsupported_format"
  | "unsupported_tokenizer"
  | "gpu_unavailable"
  | "cache_busy"
  | "model_mismatch"
  | "storage_failed";

/** An error as plain data, which can cross from a worker. It is spelt as the server spells it. */
export interface ErrorFields {
  code: ErrorCode;
  message: string;
  status: number;
  type?: string;
  param?: string | null;
  n_prompt_tokens?: number | undefined;
  n_ctx?: number | undefined;
}

/** Everything that this package throws. */
export class SamebitError extends Error {
  override readonly name = "SamebitError";
  /** Stays the same from release to release. */
  readonly code: ErrorCode;
  /** The HTTP status that the server gives for this error. */
  readonly status: number;
  /** OpenAI's name for this kind of error. */
  readonly type: string;
  /** The request field or load option at fault. */
  readonly param: string | null;
  /** These two are set with `context_length_exceeded`. For a prompt of over 1 MiB, the first is a lower bound. */
  readonly promptTokens?: number | undefined;
  readonly contextLength?: number | undefined;

  constructor(fields: ErrorFields, options?: ErrorOptions) {
    super(fields.message, options);
    this.code = fields.code;
    this.status = fields.status;
    this.type = fields.type ?? (fields.status < 500 ? "invalid_request_error" : "server_error");
    this.param = fields.param ?? null;
    this.promptTokens = fields.n_prompt_tokens;
    this.contextLength = fields.n_ctx;
  }
}

/** Takes what the wasm module throws as it is, and anything else as an internal error. */
export function toError(cause: unknown): SamebitError {
  if (cause instanceof SamebitError) return cause;
  if (typeof cause === "object" && cause !== null && "code" in cause && "status" in cause) {
    // Under `shared`, it may be the `SamebitError` of another copy of this package.
    return new SamebitError(cause instanceof Error ? fieldsOf(cause as SamebitError) : (cause as ErrorFields));
  }
  const message = `the engine failed (${String(cause)}); load the model again`;
  return new SamebitError({ code: "internal_error", message, status: 500 }, { cause });
}

export const errorFields = (cause: unknown): ErrorFields => fieldsOf(toError(cause));

function fieldsOf({ message, type, param, code, status, promptTokens, contextLength }: SamebitError): ErrorFields {
  return { message, type, param, code, status, n_prompt_tokens: promptTokens, n_ctx: contextLength };
}

export function disposedError(): SamebitError {
  const message = "the engine has been disposed of; load the model again";
  return new SamebitError({ code: "disposed", message, status: 503 });
}

/** Says that a server or another tab has stopped answering, through no fault of the request's. */
export function goneError(message: string): SamebitError {
  return new SamebitError({ code: "upstream_failed", message, status: 502 });
}

export function abortError(signal: AbortSignal): SamebitError {
  return new SamebitError({ code: "aborted", message: "the call was aborted", status: 499 }, { cause: signal.reason });
}

export function invalid(code: "invalid_request" | "invalid_option", message: string, param?: string): SamebitError {
  return new SamebitError({ code, message, status: 400, param: param ?? null });
}
