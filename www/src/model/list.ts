export interface ListedModel {
  name: string;
  source: string;
  /** What is downloaded. */
  bytes: number;
  note: string;
}

/** The first is the default. */
export const MODELS: ListedModel[] = [
  {
    name: "SmolLM2 135M",
    source: "HuggingFaceTB/SmolLM2-135M-Instruct",
    bytes: 271e6,
    note: "The quickest to try. Fluent in English, and often wrong.",
  },
  {
    name: "Qwen3 0.6B",
    source: "Qwen/Qwen3-0.6B-GGUF:Q8_0",
    bytes: 639e6,
    note: "The smallest here that can think before it answers. Knows many languages.",
  },
  {
    name: "Gemma 3 1B",
    source: "ggml-org/gemma-3-1b-it-GGUF:Q4_K_M",
    bytes: 806e6,
    note: "A good writer for its size. It has no thinking mode.",
  },
  {
    name: "Qwen3 1.7B",
    source: "unsloth/Qwen3-1.7B-GGUF:Q4_K_M",
    bytes: 1107e6,
    note: "Better at reasoning and code, and can think. For a laptop.",
  },
  {
    name: "Gemma 4 E2B",
    source: "unsloth/gemma-4-E2B-it-GGUF:Q4_K_M",
    bytes: 3110e6,
    note: "The largest here, and can think. Wants a GPU, and room in the browser's storage.",
  },
];
