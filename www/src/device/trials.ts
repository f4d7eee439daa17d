// The generated models, and the answers that every exact route gives with them.

import type { Workload } from "../benchmark/measure.js";
import { digest } from "../same-bits/digest.js";
import type { Engine } from "../vendor/samebit/index.js";
import type { Shape } from "./model.js";

export interface Trial {
  shape: Shape;
  workload: Workload;
  /** What `digestOfAnswers` gives on an exact route. It changes only together with the fingerprint. */
  expected: string;
}

export const TRIALS: Record<"tiny" | "full", Trial> = {
  tiny: {
    shape: { name: "a tiny shape", width: 64, feedForward: 96, heads: 4, kvHeads: 2, layers: 2, vocabulary: 512 },
    workload: { promptTokens: 32, answerTokens: 8, runs: 1 },
    expected: "d1ab-adaf-ca50-467b",
  },
  full: {
    shape: {
      name: "SmolLM2 135M's shape",
      width: 576,
      feedForward: 1536,
      heads: 9,
      kvHeads: 3,
      layers: 30,
      vocabulary: 49152,
    },
    workload: { promptTokens: 128, answerTokens: 32, runs: 3 },
    expected: "98d4-bdec-9f13-e1ba",
  },
};

/** A token for each character: enough for the kernels of a prefill, and for a second tile of attention. */
const PROMPT = "Seventy characters make a prompt that is longer than an attention tile";
const GREEDY = { prompt: PROMPT, max_tokens: 8, temperature: 0, ignore_eos: true, logprobs: 5 };
const SAMPLED = { ...GREEDY, temperature: 0.9, seed: 1, top_k: 40, top_p: 0.9, repeat_penalty: 1.2 };

export async function digestOfAnswers(engine: Engine, signal: AbortSignal): Promise<string> {
  const answers = [];
  for (const request of [GREEDY, SAMPLED]) {
    const { choices } = await engine.completions.create(request, { signal });
    const tokens = choices[0]?.logprobs?.content ?? [];
    answers.push(tokens.map(({ id, logprob, top_logprobs }) => ({ id, logprob, top: top_logprobs })));
  }
  return digest(answers);
}
