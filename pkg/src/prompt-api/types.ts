/** The Prompt API's dictionaries. They have names of their own, so that they can stand beside `@types/dom-chromium-ai`. */

export type Availability = "unavailable" | "downloadable" | "downloading" | "available";

export type SamplingMode =
  | "most-predictable"
  | "predictable"
  | "slightly-predictable"
  | "balanced"
  | "slightly-creative"
  | "creative"
  | "most-creative";

export interface Params {
  readonly defaultTopK: number;
  readonly maxTopK: number;
  readonly defaultTemperature: number;
  readonly maxTemperature: number;
}

export interface Expected {
  type: "text" | "image" | "audio";
  /** Not checked: a model's files do not say which it knows. */
  languages?: string[];
}

export interface PromptTool {
  name: string;
  description: string;
  inputSchema: object;
  /** Gets the call's arguments as an object. */
  execute(input: never): Promise<string>;
}

export interface CoreOptions {
  expectedInputs?: Expected[];
  expectedOutputs?: Expected[];
  tools?: PromptTool[];
  samplingMode?: SamplingMode;
  topK?: number;
  temperature?: number;
}

export interface DownloadMonitor extends EventTarget {
  ondownloadprogress: ((event: ProgressEvent) => unknown) | null;
  addEventListener(
    type: "downloadprogress",
    listener: (event: ProgressEvent) => unknown,
    options?: boolean | AddEventListenerOptions,
  ): void;
  addEventListener(...args: Parameters<EventTarget["addEventListener"]>): void;
}

export interface CreateOptions extends CoreOptions {
  /** Stops the load, and later destroys the session. */
  signal?: AbortSignal;
  monitor?(monitor: DownloadMonitor): void;
  /** These are never dropped. */
  initialPrompts?: Message[];
}

export interface Message {
  role: "system" | "user" | "assistant";
  content: string | { type: Expected["type"]; value: unknown }[];
  /** On a last message of the assistant's: the answer goes on from its text. */
  prefix?: boolean;
}

export type Prompt = string | Message[];

export interface SignalOptions {
  signal?: AbortSignal;
}

export interface PromptOptions extends SignalOptions {
  /** A JSON Schema, or a `RegExp`. */
  responseConstraint?: object;
  /** Leaves the constraint's text out of the prompt. It is enforced all the same. */
  omitResponseConstraintInput?: boolean;
}
