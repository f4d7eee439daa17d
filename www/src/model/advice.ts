// The advice for an error that is the model's fault. It depends on how the model was chosen.

import { PageError } from "../errors.js";
import { type EngineInfo, type ErrorCode, SamebitError } from "../vendor/samebit/index.js";
import type { ListedModel } from "./list.js";

export interface ChosenModel {
  /** As the visitor knows it: a name from the list, what was typed, or the name of a file or a folder. */
  name: string;
  source: string | File[];
  listed?: ListedModel;
  /** The control that chose it. */
  field: HTMLElement;
}

type Advice = Partial<Record<ErrorCode, string>>;

const FROM_THE_LIST = "Choose a model from the list.";

const FOR_ANY: Advice = {
  no_chat_template: "Choose the model's chat version, whose name often ends in Instruct or it.",
  numerical_error: "The weights may be damaged. Download the model again, or choose another one.",
  out_of_memory: "Choose a smaller model, close other tabs, or delete cached models to make room.",
  not_a_model: "Give a GGUF file, or a folder with config.json and safetensors. A link must lead to the file itself.",
  truncated_file: "Download the file again, and give all of its parts.",
  invalid_model: "Download the model again, or choose another one.",
  unsupported_architecture: FROM_THE_LIST,
  unsupported_tokenizer: FROM_THE_LIST,
  unsupported_format: "Choose another file of this model, such as Q4_K_M or Q8_0.",
};

const FOR_A_NAME: Advice = {
  model_not_found: "Check the spelling. A name is owner/repo, or owner/repo:Q4_K_M for one GGUF file.",
  access_denied: "Check the spelling. If the model is gated or private, download it yourself and drop it here.",
  read_failed: "Check the address and your connection. Another site has to allow CORS.",
};

const FOR_FILES: Advice = {
  model_not_found: "Choose the files of one model: one GGUF file, all of its parts, or a whole folder.",
  read_failed: "Choose the files again. They must not change or move while the page reads them.",
};

/** Returns `error` itself, unless the model is at fault. */
export function blameModel(error: unknown, { name, source, listed, field }: ChosenModel): unknown {
  if (!(error instanceof SamebitError)) return error;
  if (listed && (error.code === "access_denied" || error.code === "model_not_found")) {
    const message = `The hub ${error.code === "access_denied" ? "refused to send" : "does not have"} ${name}.`;
    return new PageError(message, "Your network may block it. Choose another model, or try later.", { field });
  }
  const particular = listed ? {} : typeof source === "string" ? FOR_A_NAME : FOR_FILES;
  const advice = particular[error.code] ?? FOR_ANY[error.code];
  return advice ? new PageError(error.message, advice, { field, cause: error }) : error;
}

/** Every view needs a model that writes text. */
export function assertWrites({ embeddingSize, reranks }: EngineInfo, { name, field }: ChosenModel): void {
  if (embeddingSize === null && !reranks) return;
  throw new PageError(`${name} is made for search, and writes no text.`, FROM_THE_LIST, { field });
}
