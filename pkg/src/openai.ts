/** OpenAI's bodies and replies, with the extensions that llama-server and vLLM made usual. A null means the default. */

type Nullable<T> = { [K in keyof T]?: T[K] | null | undefined };

/** A `data:` URL; in a page also any URL that it may fetch; a file's `Blob`; or the pixels of a canvas or a camera. */
export type ImageSource = string | URL | Blob | { width: number; height: number; data: Uint8ClampedArray | Uint8Array };

export interface ImagePart {
  type: "image_url";
  /** `detail: "low"` makes one tile of the image. */
  image_url: ImageSource | { url: ImageSource; detail?: "auto" | "low" | "high" | "original" | null | undefined };
}

export interface ChatMessage {
  role: "system" | "developer" | "user" | "assistant" | "tool";
  content?: string | ReadonlyArray<{ type: "text"; text: string } | ImagePart> | null;
  name?: string;
  reasoning_content?: string;
  tool_calls?: readonly ToolCall[];
  /** In a tool's message, the call that it answers. */
  tool_call_id?: string;
  /** On a last message of the assistant's, the same as `continue_final_message`. */
  prefix?: boolean;
}

/** Not a zod object: convert one with `z.toJSONSchema`. */
export type JsonSchema = Record<string, unknown>;

export interface Tool {
  type: "function";
  /** Keywords that cannot be enforced are passed over, or with `strict: true` refused. */
  function: { name: string; description?: string; parameters?: JsonSchema; strict?: boolean | null };
}

export interface NamedTool {
  type: "function";
  function: { name: string };
}

export type ToolChoice =
  | "none"
  | "auto"
  | "required"
  | NamedTool
  | { type: "allowed_tools"; allowed_tools: { mode: "auto" | "required"; tools: readonly NamedTool[] } };

export interface ToolCall {
  id: string;
  type: "function";
  /** `arguments` is JSON, unless the answer was cut short. */
  function: { name: string; arguments: string };
}

/** A call's first delta has its id, type and name. */
export interface ToolCallDelta {
  index: number;
  id?: string;
  type?: "function";
  function: { name?: string; arguments: string };
}

export type ResponseFormat =
  | { type: "text" | "json_object" }
  | {
      type: "json_schema";
      /** Keywords that cannot be enforced are refused, or with `strict: false` passed over. */
      json_schema: { name?: string; description?: string; schema: JsonSchema; strict?: boolean | null };
    };

export interface EmbeddingParams {
  input: string | readonly string[] | readonly number[] | ReadonlyArray<readonly number[]>;
  /** Ignored: an engine has one model. */
  model?: string;
  /** Keeps a vector's first numbers, before it is normalised. */
  dimensions?: number | null;
  encoding_format?: "float" | "base64" | null;
  /** Puts one of the prefixes in the model's sentence-transformers files before each text, such as `"query"`. */
  prompt_name?: string | null;
  /** Cuts a text that is too long, which is otherwise an error. */
  truncate?: boolean | null;
}

export interface EmbeddingList<Vector = number[]> {
  object: "list";
  model: string;
  system_fingerprint: string;
  /** `truncated` marks a text that `truncate` has cut. */
  data: { object: "embedding"; index: number; embedding: Vector; truncated?: true }[];
  usage: { prompt_tokens: number; total_tokens: number };
}

export type CommonParams = Nullable<{
  /** Ignored: an engine has one model. */
  model: string;
  /** 0 is the argmax, whatever `top_k` says. At most 2; by default 1. */
  temperature: number;
  /** 0, the default, and -1 are off. */
  top_k: number;
  top_p: number;
  min_p: number;
  /** The same seed gives the same tokens on every route. */
  seed: number;
  presence_penalty: number;
  frequency_penalty: number;
  /** Applies to the last `repeat_last_n` tokens, the prompt's too. 1, the default, is off. */
  repeat_penalty: number;
  /** vLLM's name for `repeat_penalty`. */
  repetition_penalty: number;
  /** By default 64; -1 is all. */
  repeat_last_n: number;
  /** From token ids to numbers between -100 and 100. */
  logit_bias: Record<string, number>;
  /** No other token is drawn. */
  allowed_token_ids: readonly number[];
  /** Choices for each prompt. They run together, so in a stream their chunks interleave: go by `index`. */
  n: number;
  /** A string may spell a control token. */
  stop: string | readonly string[];
  stop_token_ids: readonly number[];
  include_stop_str_in_output: boolean;
  /** `false` spells control tokens out in the text. */
  skip_special_tokens: boolean;
  /** -1 is no limit but the context's. */
  max_tokens: number;
  max_completion_tokens: number;
  /** llama-server's name for `max_tokens`. */
  n_predict: number;
  /** The model cannot end its answer before it has this many tokens. */
  min_tokens: number;
  ignore_eos: boolean;
  /** Whether to reuse the KV cache, as by default. The answer is the same either way. */
  cache_prompt: boolean;
  /** This and the next three hold the answer to a form, token by token. A request may have one. */
  response_format: ResponseFormat;
  json_schema: JsonSchema;
  regex: string;
  /** In Lark's notation. */
  grammar: string;
  /** This and the `guided_` fields are vLLM's names for the same, and for a choice among texts. */
  structured_outputs: Nullable<{
    json: JsonSchema;
    json_object: boolean;
    regex: string;
    choice: readonly string[];
    grammar: string;
  }>;
  guided_json: JsonSchema;
  guided_regex: string;
  guided_choice: readonly string[];
  guided_grammar: string;
  stream: boolean;
  stream_options: { include_usage?: boolean };
  /** Gives a stream chunks with `prompt_progress` before its first token. */
  return_progress: boolean;
}>;

export type ChatParams = CommonParams & { messages: readonly ChatMessage[] } & Nullable<{
    logprobs: boolean;
    /** At most 20. */
    top_logprobs: number;
    /** Variables for the chat template. `today`, as YYYY-MM-DD, fixes the date that it may print. */
    chat_template_kwargs: { enable_thinking?: boolean; today?: string; [name: string]: unknown };
    /** Goes to the chat template, and `none` turns thinking off. */
    reasoning_effort: "none" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";
    /** Closes a block of reasoning once it has this many tokens. -1, the default, is no limit. */
    reasoning_budget_tokens: number;
    /** `drop_oldest` leaves out old turns, so that the prompt and an answer fit the context. By default `error`. */
    context_overflow: "error" | "drop_oldest";
    /** Goes to the chat template. */
    documents: ReadonlyArray<Record<string, string>>;
    /** The reply goes on from the last message, which is the assistant's, and holds only the new text. */
    continue_final_message: boolean;
    /** `false` starts no new turn. */
    add_generation_prompt: boolean;
    tools: readonly Tool[];
    /** With tools, `auto` by default. */
    tool_choice: ToolChoice;
    parallel_tool_calls: boolean;
    /** Ignored: nothing is stored. */
    store: boolean;
    /** Ignored. */
    verbosity: "low" | "medium" | "high";
  }>;

export type CompletionParams = CommonParams & {
  prompt: string | readonly string[] | readonly number[] | ReadonlyArray<readonly number[]>;
  /** How many alternatives to list for each token, at most 20. */
  logprobs?: number | null;
  /** Puts the prompt before the text, and with `logprobs` scores its tokens too. `max_tokens` may then be 0. */
  echo?: boolean | null;
};

export interface TopLogprob {
  id: number;
  token: string;
  /** The exact value of a float32. */
  logprob: number;
  /** What the token adds to the text: nothing for a control token. */
  bytes: number[];
}

export interface TokenLogprob extends TopLogprob {
  top_logprobs: TopLogprob[];
}

export interface ChatLogprobs {
  /** Every generated token, reasoning included. */
  content: TokenLogprob[];
  refusal: null;
}

export interface CompletionLogprobs {
  content: TokenLogprob[];
  tokens: string[];
  /** With `echo`, the first of these and of `top_logprobs` is null, as at OpenAI, whose types these are. */
  token_logprobs: number[];
  top_logprobs: Record<string, number>[];
  text_offset: number[];
}

export interface Usage {
  prompt_tokens: number;
  completion_tokens: number;
  total_tokens: number;
  prompt_tokens_details: { cached_tokens: number };
  completion_tokens_details: { reasoning_tokens: number };
}

export interface Timings {
  cache_n: number;
  prompt_n: number;
  prompt_ms: number;
  prompt_per_second: number;
  predicted_n: number;
  predicted_ms: number;
  predicted_per_second: number;
  /** Tokens that were guessed from the context, and those that were right. */
  draft_n: number;
  draft_n_accepted: number;
}

/** How far a prompt is, in tokens. For several prompts, the counts are sums. */
export interface PromptProgress {
  total: number;
  /** Tokens that were found in the KV cache. */
  cache: number;
  /** Tokens that were found in the KV cache or have been computed; an image's count half once it is encoded. It ends at `total`. */
  processed: number;
  time_ms: number;
  /** Set while the request waits for the vision tower to load, in bytes. */
  tower?: { loaded: number; total: number };
}

export type FinishReason = "stop" | "length" | "tool_calls";

interface Envelope<Kind, Choice> {
  id: string;
  object: Kind;
  created: number;
  model: string;
  /** Equal fingerprints, models and requests give equal bits. */
  system_fingerprint: string;
  choices: Array<Choice & { index: number }>;
}

interface Totals {
  usage: Usage;
  timings: Timings;
}

interface Dropped {
  /** Under `context_overflow: "drop_oldest"`, how many messages after the system's were left out. */
  dropped_messages?: number;
}

interface ChunkExtras {
  /** On the last chunk, if `stream_options` asks for it. */
  usage?: Usage | null;
  /** On the last chunk. */
  timings?: Timings;
  /** With `return_progress`, on chunks whose one choice is empty. */
  prompt_progress?: PromptProgress;
}

export type ChatCompletion<Content = string> = Totals &
  Dropped &
  Envelope<
    "chat.completion",
    {
      /** Beside calls and no text, `content` is null. */
      message: {
        role: "assistant";
        content: Content;
        reasoning_content?: string;
        tool_calls?: ToolCall[];
        refusal: null;
      };
      logprobs: ChatLogprobs | null;
      finish_reason: FinishReason;
    }
  >;

export type ChatCompletionChunk = ChunkExtras &
  Dropped &
  Envelope<
    "chat.completion.chunk",
    {
      delta: { role?: "assistant"; content?: string; reasoning_content?: string; tool_calls?: ToolCallDelta[] };
      logprobs: ChatLogprobs | null;
      finish_reason: FinishReason | null;
    }
  >;

export type Completion = Totals &
  Envelope<"text_completion", { text: string; logprobs: CompletionLogprobs | null; finish_reason: "stop" | "length" }>;

export type CompletionChunk = ChunkExtras &
  Envelope<
    "text_completion",
    { text: string; logprobs: CompletionLogprobs | null; finish_reason: FinishReason | null }
  >;
