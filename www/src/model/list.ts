export interface ListedModel {
  name: string;
  /** What it is for, in a few words. */
  purpose: string;
  source: string;
  note: string;
  /** Whether its template has a switch for thinking, which `inspect` does not tell. */
  thinks: boolean;
  /** Whether to recommend it for images. */
  sees?: true;
}

/** The first is the default. */
export const MODELS: ListedModel[] = [
  {
    name: "SmolLM2 135M",
    purpose: "quickest",
    source: "HuggingFaceTB/SmolLM2-135M-Instruct",
    note: "Fluent in English, and often wrong.",
    thinks: false,
  },
  {
    name: "LFM2.5 350M",
    purpose: "for a phone",
    source: "LiquidAI/LFM2.5-350M-GGUF:Q4_K_M",
    note: "Made to follow instructions in little memory.",
    thinks: false,
  },
  {
    name: "SmolVLM 256M",
    purpose: "sees images",
    source: "HuggingFaceTB/SmolVLM-256M-Instruct",
    note: "Reads large words and names colours, in English.",
    thinks: false,
    sees: true,
  },
  {
    name: "Qwen3.5 0.8B",
    purpose: "thinks",
    source: "unsloth/Qwen3.5-0.8B-GGUF:Q4_K_M",
    note: "The smallest here that can think. Knows many languages.",
    thinks: true,
  },
  {
    name: "LFM2.5 1.2B",
    purpose: "for a CPU",
    source: "LiquidAI/LFM2.5-1.2B-Instruct-GGUF:Q4_K_M",
    note: "Made to be quick without a GPU.",
    thinks: false,
  },
  {
    name: "Qwen3.5 2B",
    purpose: "for a laptop",
    source: "unsloth/Qwen3.5-2B-GGUF:Q4_K_M",
    note: "Better at reasoning and code, and can think.",
    thinks: true,
  },
  {
    name: "Gemma 4 E2B",
    purpose: "sees and thinks",
    source: "unsloth/gemma-4-E2B-it-GGUF:Q4_K_M",
    note: "The largest here. Wants a GPU, and room in the browser's storage.",
    thinks: true,
    sees: true,
  },
];
