/**
 * Requests as the `openai` package types them. Its types allow parts, roles and tools that are refused by name
 * here, and a value of those types has to compile all the same.
 */

import type {
  ChatMessage,
  ChatParams,
  CompletionParams,
  ImagePart,
  JsonSchema,
  ResponseFormat,
  Tool,
  ToolCall,
  ToolChoice,
} from "./openai.js";

type PartBody =
  | { type: "text"; text: string }
  | { type: "refusal"; refusal: string }
  | ImagePart
  | { type: "image_url" | "input_audio" | "file" };

export interface MessageBody extends Omit<ChatMessage, "role" | "content" | "tool_calls"> {
  role: ChatMessage["role"] | "function";
  content?: string | readonly PartBody[] | null;
  refusal?: string | null;
  tool_calls?: ReadonlyArray<ToolCall | { type: "custom" }>;
}

export type ToolBody = Tool | { type: "custom" };

interface Wider {
  messages: readonly MessageBody[];
  tools?: readonly ToolBody[] | null | undefined;
  tool_choice?:
    | ToolChoice
    | { type: "custom" }
    | { type: "allowed_tools"; allowed_tools: { mode: "auto" | "required"; tools: readonly object[] } }
    | null
    | undefined;
  response_format?:
    | ResponseFormat
    | { type: "json_schema"; json_schema: { name: string; schema?: JsonSchema } }
    | null
    | undefined;
}

/** Any `ChatParams`, or the `openai` package's `ChatCompletionCreateParams`. */
export type ChatBody = Omit<ChatParams, keyof Wider> & Wider;

/** Any `CompletionParams`, or the `openai` package's `CompletionCreateParams`. */
export type CompletionBody = Omit<CompletionParams, "prompt"> & { prompt: CompletionParams["prompt"] | null };
