import type { Engine, EngineInfo, Timings } from "../vendor/samebit/index.js";

export interface Workload {
  promptTokens: number;
  answerTokens: number;
  runs: number;
}

/** The speeds are in tokens a second. */
export interface Measurement {
  info: EngineInfo;
  prefill: number;
  decode: number;
}

const TEXT = "The ferry left the harbour at dawn, and the gulls followed it as far as the lighthouse. ";

function median(values: number[]): number {
  const [sorted, middle] = [values.toSorted((a, b) => a - b), (values.length - 1) / 2];
  return ((sorted[Math.floor(middle)] ?? 0) + (sorted[Math.ceil(middle)] ?? 0)) / 2;
}

/** `onRun` gets 0 for the warm-up. Raw completions let a model without a chat template be measured too. */
export async function measure(
  engine: Engine,
  { promptTokens, answerTokens, runs }: Workload,
  signal: AbortSignal,
  onRun: (run: number) => void,
): Promise<Measurement> {
  const prompt = (await engine.tokenize(TEXT.repeat(Math.ceil(promptTokens / 10)))).slice(0, promptTokens);
  const request = { prompt, max_tokens: answerTokens, temperature: 0, ignore_eos: true, cache_prompt: false };
  const timings: Timings[] = [];
  for (let run = 0; run <= runs; run++) {
    onRun(run);
    const reply = await engine.completions.create(request, { signal });
    if (run > 0) timings.push(reply.timings);
  }
  return {
    info: engine.info,
    prefill: median(timings.map((run) => run.prompt_per_second)),
    decode: median(timings.map((run) => run.predicted_per_second)),
  };
}
