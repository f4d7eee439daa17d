/** From `create`'s options to the fields of a session's requests. */

import type { ChatParams } from "../openai.js";
import type { Defaults } from "../options.js";
import type { CoreOptions, Params, PromptTool, SamplingMode } from "./types.js";

export const PARAMS: Params = { defaultTopK: 40, maxTopK: 128, defaultTemperature: 0.7, maxTemperature: 2 };

const TEMPERATURES: Record<SamplingMode, number> = {
  "most-predictable": 0,
  predictable: 0.3,
  "slightly-predictable": 0.5,
  balanced: PARAMS.defaultTemperature,
  "slightly-creative": 0.85,
  creative: 1,
  "most-creative": 1.3,
};

export interface Settings {
  samplingMode: SamplingMode | null;
  tools: PromptTool[];
  takesImages: boolean;
  fields: Omit<ChatParams, "messages" | "stream"> & { temperature: number; top_k: number };
}

export function whyUnsupported({ expectedInputs = [], expectedOutputs = [] }: CoreOptions): string | undefined {
  const inputs = expectedInputs.filter(({ type }) => type !== "image");
  const other = [...inputs, ...expectedOutputs].find(({ type }) => type !== "text");
  return other && `only text and images can go in, and only text comes out, but not ${other.type}`;
}

export function expectsImages({ expectedInputs = [] }: CoreOptions): boolean {
  return expectedInputs.some(({ type }) => type === "image");
}

export function settingsOf(options: CoreOptions, defaults: Defaults | undefined): Settings {
  const { samplingMode, topK, temperature, tools = [] } = options;
  const reason = whyUnsupported(options);
  if (reason) throw new DOMException(reason, "NotSupportedError");
  const isRaw = topK !== undefined || temperature !== undefined;
  if (samplingMode && isRaw) throw new TypeError("samplingMode cannot stand beside topK or temperature");
  if (samplingMode && !Object.hasOwn(TEMPERATURES, samplingMode)) {
    throw new TypeError(`samplingMode must be one of ${Object.keys(TEMPERATURES).join(", ")}`);
  }
  if (!((temperature ?? 0) >= 0)) throw new RangeError("temperature must be 0 or more");
  if (!((topK ?? 1) >= 1)) throw new RangeError("topK must be 1 or more");
  const idle = tools.find((tool) => typeof tool.execute !== "function");
  if (idle) throw new TypeError(`the tool ${idle.name} has no execute function`);

  const chosen = samplingMode ? TEMPERATURES[samplingMode] : temperature;
  const declarations = tools.map(({ name, description, inputSchema }) => ({
    type: "function" as const,
    function: { name, description, parameters: { ...inputSchema } },
  }));
  const setsThinking = defaults?.reasoning_effort ?? defaults?.chat_template_kwargs?.enable_thinking;
  return {
    samplingMode: isRaw ? null : (samplingMode ?? "balanced"),
    tools,
    takesImages: expectsImages(options),
    fields: {
      temperature: Math.min(chosen ?? defaults?.temperature ?? PARAMS.defaultTemperature, PARAMS.maxTemperature),
      top_k: Math.floor(Math.min(topK ?? defaults?.top_k ?? PARAMS.defaultTopK, PARAMS.maxTopK)),
      tools: tools.length > 0 ? declarations : undefined,
      // The Prompt API's models answer without reasoning, unless they are asked to.
      reasoning_effort: setsThinking === undefined ? "none" : undefined,
      // A session drops its own turns, since it has to keep the initial prompts.
      context_overflow: "error",
      n: 1,
    },
  };
}
