// The chat's settings, as a request.

import { find } from "../dom.js";
import { FieldError } from "../errors.js";
import type { ChatMessage, ChatParams, JsonSchema } from "../vendor/samebit/index.js";

const NUMBERS = ["temperature", "seed", "top_k", "top_p", "min_p", "repeat_penalty", "max_tokens"] as const;
const EXAMPLE = `{
  "type": "object",
  "properties": {
    "city": { "type": "string", "maxLength": 40 },
    "population": { "type": "integer", "minimum": 0, "maximum": 99999999 }
  },
  "required": ["city", "population"],
  "additionalProperties": false
}`;

const schemaBox = find("#schema", HTMLTextAreaElement);

function readSchema(): JsonSchema | undefined {
  // This also takes off a byte order mark.
  const text = schemaBox.value.trim();
  if (!text) return undefined;
  const refusal = (why: string) =>
    new FieldError(`The schema ${why}`, "Correct it, or empty its box for a free answer.", schemaBox);
  let schema: unknown;
  try {
    schema = JSON.parse(text);
  } catch (error) {
    throw refusal(`is not valid JSON: ${(error as Error).message}`);
  }
  if (schema instanceof Object && !Array.isArray(schema)) return schema as JsonSchema;
  throw refusal('must be a JSON object, such as {"type": "string"}');
}

export function chatRequest(conversation: ChatMessage[]): ChatParams {
  const system = find("#system", HTMLTextAreaElement).value.trim();
  const request: ChatParams = {
    messages: system ? [{ role: "system", content: system }, ...conversation] : conversation,
    chat_template_kwargs: { enable_thinking: find("#thinking", HTMLInputElement).checked },
    json_schema: readSchema(),
    // Always, so that an answer can be coloured afterwards.
    logprobs: true,
    top_logprobs: 5,
  };
  for (const name of NUMBERS) {
    const { value, valueAsNumber } = find(`#${name}`, HTMLInputElement);
    if (value) request[name] = valueAsNumber;
  }
  return request;
}

function markSchema(): void {
  find("#schema-on", HTMLElement).hidden = !schemaBox.value.trim();
}

schemaBox.addEventListener("input", markSchema);
find("#schema-example", HTMLButtonElement).addEventListener("click", () => {
  schemaBox.value = EXAMPLE;
  markSchema();
});
markSchema();
