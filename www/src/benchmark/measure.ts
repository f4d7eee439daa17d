import type { Engine, EngineInfo, Timings } from "../vendor/samebit/index.js";

export interface Workload {
  promptTokens: number;
  answerTokens: number;
  runs: number;
}

/** The speeds are in tokens a second. */
export interface Measurement {
  info: EngineInfo;
  /** What the engine counted, and not what was asked for. */
  workload: Workload;
  prefill: number;
  decode: number;
}

const TEXT = "The ferry left the harbour at dawn, and the gulls followed it as far as the lighthouse. ";

function median(values: number[]): number {
  const [sorted, middle] = [values.toSorted((a, b) => a - b), (values.length - 1) / 2];
  return ((sorted[Math.floor(middle)] ?? 0) + (sorted[Math.ceil(middle)] ?? 0)) / 2;
}

/**
 * `onRun` gets 0 for the warm-up. Raw completions let a model without a chat template be measured too.
 * There is no measurement if the engine is not on `route` throughout, as when the CPU takes a lost GPU's place.
 */
export async function measure(
  engine: Engine,
  route: EngineInfo["route"],
  { promptTokens, answerTokens, runs }: Workload,
  signal: AbortSignal,
  onRun: (run: number) => void,
): Promise<Measurement | undefined> {
  const prompt = (await engine.tokenize(TEXT.repeat(Math.ceil(promptTokens / 10)))).slice(0, promptTokens);
  const request = { prompt, max_tokens: answerTokens, temperature: 0, ignore_eos: true, cache_prompt: false };
  const timings: Timings[] = [];
  for (let run = 0; run <= runs && engine.info.route === route; run++) {
    onRun(run);
    const reply = await engine.completions.create(request, { signal });
    if (run > 0) timings.push(reply.timings);
  }
  const [first] = timings;
  if (!first || engine.info.route !== route) return undefined;
  return {
    info: engine.info,
    workload: { promptTokens: first.prompt_n, answerTokens: first.predicted_n, runs: timings.length },
    prefill: median(timings.map((run) => run.prompt_per_second)),
    decode: median(timings.map((run) => run.predicted_per_second)),
  };
}
