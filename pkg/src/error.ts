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
  | "cache_busy";

/** An error as plain data, which can cross from a worker. */
export interface ErrorFields {
  code: ErrorCode;
  message: string;
  status: number;
  type?: string;
  param?: string | null;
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

  constructor(fields: ErrorFields, options?: ErrorOptions) {
    super(fields.message, options);
    this.code = fields.code;
    this.status = fields.status;
    this.type = fields.type ?? (fields.status < 500 ? "invalid_request_error" : "server_error");
    this.param = fields.param ?? null;
  }
}

/** Takes what the wasm module throws as it is, and anything else as an internal error. */
export function toError(cause: unknown): SamebitError {
  if (cause instanceof SamebitError) return cause;
  if (typeof cause === "object" && cause !== null && "code" in cause && "status" in cause) {
    return new SamebitError(cause as ErrorFields);
  }
  const message = `the engine failed (${String(cause)}); load the model again`;
  return new SamebitError({ code: "internal_error", message, status: 500 }, { cause });
}

export function abortError(signal: AbortSignal): SamebitError {
  return new SamebitError({ code: "aborted", message: "the call was aborted", status: 499 }, { cause: signal.reason });
}

export function invalid(code: "invalid_request" | "invalid_option", message: string, param?: string): SamebitError {
  return new SamebitError({ code, message, status: 400, param: param ?? null });
}
