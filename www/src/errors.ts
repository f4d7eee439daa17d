// Every error is shown with what to do next.

import { make } from "./dom.js";
import { sentence } from "./format.js";
import { type ErrorCode, SamebitError } from "./vendor/samebit/index.js";

const REPORT = "Reload the page. If it happens again, report it with the text from the Benchmark view.";
const OTHER_MODEL = "Choose a model from the list, or another file of this one.";

const ADVICE: Record<ErrorCode, string> = {
  invalid_request: "Correct the setting or the schema that is named, and try again.",
  unsupported_parameter: "Remove the setting or the schema keyword that is named. An embedding model cannot chat.",
  context_length_exceeded: "Shorten the prompt, or start a new chat.",
  no_chat_template: "Choose the model's chat version, whose name often ends in Instruct or it.",
  template_failed: "Empty the system prompt or start a new chat. If that does not help, choose another model.",
  body_too_large: "Shorten the message or the schema.",
  queue_full: "Wait for the running answers to end, and try again.",
  aborted: "Start it again when you are ready.",
  numerical_error: "The weights may be damaged. Delete the model under Cached models, or choose another file.",
  gpu_failed: "Try again. If the GPU keeps failing, use the CPU route.",
  gpu_unavailable: "Use the CPU route, which gives the same answers, or a browser that has WebGPU switched on.",
  out_of_memory: "Choose a smaller model, close other tabs, or delete cached models to make room.",
  disposed: "Try again, and the model will be loaded anew.",
  invalid_option: "Correct the model's name or the setting that is named, and try again.",
  model_not_found: "Check the spelling. A name is owner/repo, or owner/repo:Q4_K_M for one GGUF file.",
  access_denied: "Check the spelling. If the model is gated or private, download it yourself and drop it here.",
  read_failed: "Check your connection and try again; the download resumes. Another site has to allow CORS.",
  not_a_model: "Give a GGUF file, or a folder with config.json and safetensors. A link must lead to the file itself.",
  truncated_file: "Download the file again, and give all of its parts.",
  invalid_model: "Download the model again, or choose another one.",
  unsupported_architecture: "Choose a Qwen3, Qwen2.5, Gemma 4 E2B, Gemma 3, Llama 3 or SmolLM model.",
  unsupported_format: "Choose another file of this model, such as Q4_K_M or Q8_0.",
  unsupported_tokenizer: OTHER_MODEL,
  cache_busy: "Stop its download, close other tabs that use it, and delete it again.",
  internal_error: REPORT,
  // Only the server gives these.
  invalid_api_key: REPORT,
  origin_not_allowed: REPORT,
  unknown_route: REPORT,
  method_not_allowed: REPORT,
  upstream_failed: REPORT,
  model_mismatch: "Send the message again.",
  storage_failed: "Free some space on this device, or leave private browsing.",
};

/** A mistake in one of the page's own fields. */
export class FieldError extends Error {
  constructor(
    message: string,
    readonly advice: string,
    readonly field: HTMLElement,
  ) {
    super(message);
  }
}

export function showError(box: HTMLElement, error: unknown): void {
  let advice = error instanceof SamebitError ? ADVICE[error.code] : REPORT;
  if (error instanceof FieldError) {
    advice = error.advice;
    error.field.closest("details")?.setAttribute("open", "");
    error.field.focus();
  }
  const message = sentence(error instanceof Error ? error.message : String(error));
  box.replaceChildren(make("p", {}, message), make("p", { class: "advice" }, advice));
  box.hidden = false;
}
