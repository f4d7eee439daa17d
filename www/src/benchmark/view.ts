// The Benchmark view.

import { gpuChoice } from "../adapter.js";
import { copyButton } from "../copy.js";
import { deviceFacts } from "../device/facts.js";
import { type Facts, find } from "../dom.js";
import { PageError } from "../errors.js";
import { numberIn } from "../fields.js";
import { count, figure } from "../format.js";
import { assertWrites, blameModel, type ChosenModel } from "../model/advice.js";
import { chosenModel } from "../model/picker.js";
import { blameOffline } from "../offline.js";
import { type Job, Runner } from "../runner.js";
import { type EngineEvent, type EngineInfo, SamebitError } from "../vendor/samebit/index.js";
import { type Measurement, measure, type Workload } from "./measure.js";
import { charts, markdown } from "./results.js";

/** Decode is timed from an answer's second token. */
const LEAST_ANSWER = 2;

const form = find("#measure", HTMLFormElement);
const status = find("#measuring", HTMLElement);
const text = find("#report-text", HTMLTextAreaElement);
const gpu = gpuChoice(form);
const runner = new Runner("Benchmark", form, prepare);

async function show(measurements: Measurement[], facts: Facts): Promise<void> {
  find("#charts", HTMLElement).replaceChildren(...charts(measurements));
  text.value = markdown("samebit benchmark", measurements, [...facts, ...(await deviceFacts())]);
  find("#benchmark-text", HTMLElement).hidden = false;
}

/** An answer that met the context's end would be shorter than the one asked for. */
function assertFits({ promptTokens, answerTokens }: Workload, { contextLength }: EngineInfo): void {
  if (promptTokens + answerTokens <= contextLength) return;
  const asked = `${count(promptTokens, "token")} of prompt and ${figure(answerTokens)} of answer`;
  const message = `${asked} do not fit this model's context of ${figure(contextLength)}.`;
  const advice = `Lower Prompt tokens or Answer tokens, to ${figure(contextLength)} in all.`;
  const field = find(promptTokens + LEAST_ANSWER > contextLength ? "#prompt-tokens" : "#answer-tokens", HTMLElement);
  throw new PageError(message, advice, { field });
}

async function measureRoute(
  route: EngineInfo["route"],
  model: ChosenModel,
  workload: Workload,
  signal: AbortSignal,
): Promise<{ measurement: Measurement | undefined; losses: number }> {
  let losses = 0;
  const onEvent = ({ type }: EngineEvent) => type === "gpu_lost" && losses++;
  const onRun = (run: number): void => {
    status.textContent = `${route.toUpperCase()}: ${run ? `run ${run} of ${workload.runs}` : "warming up"}…`;
  };
  const engine = await runner.load(model.source, { route, speculate: false, onEvent });
  try {
    assertWrites(engine.info, model);
    assertFits(workload, engine.info);
    return { measurement: await measure(engine, route, workload, signal, onRun), losses };
  } finally {
    status.textContent = "";
    await engine.dispose();
  }
}

async function benchmark(model: ChosenModel, workload: Workload, signal: AbortSignal): Promise<void> {
  const measurements: Measurement[] = [];
  const facts: Facts = [["Model", model.listed?.source ?? model.name]];
  // The CPU goes first, so that its figures stay if a slow GPU is stopped or fails.
  const routes = (await gpu.isWanted()) ? (["cpu", "gpu"] as const) : (["cpu"] as const);
  status.textContent = "";
  await show(measurements, facts);
  try {
    for (const route of routes) {
      const { measurement, losses } = await measureRoute(route, model, workload, signal);
      if (measurement) measurements.push(measurement);
      if (losses > 0) {
        const effect = measurement ? "Its figures may be too low." : "No new device came, so it has no figures.";
        const loss = `The GPU was lost ${count(losses, "time")}. ${effect}`;
        facts.push(["GPU lost", loss]);
        runner.notify("gpu", loss);
      }
      await show(measurements, facts);
    }
    status.textContent = `Measured ${model.name}.`;
  } catch (error) {
    const stop = `Stopped before the ${routes[measurements.length]?.toUpperCase()} was measured.`;
    status.textContent = signal.aborted ? stop : "";
    if (signal.aborted) facts.push(["Unfinished", stop]);
    else facts.push(["Error", ((await blameOffline(error)) as Error).message]);
    await show(measurements, facts);
    if (!(error instanceof SamebitError && error.code === "gpu_unavailable")) throw blameModel(error, model);
    throw new PageError(error.message, "Leave the GPU out. The CPU's figures are below.", { field: gpu.box });
  }
}

function prepare(): Job {
  const workload = {
    promptTokens: numberIn("#prompt-tokens"),
    answerTokens: numberIn("#answer-tokens"),
    runs: numberIn("#runs"),
  };
  const model = chosenModel();
  return (signal) => benchmark(model, workload, signal);
}

// A workload that is too long can be mended in either of two fields.
form.addEventListener("input", runner.errors.clear);
find("#benchmark-text", HTMLElement).append(copyButton("Copy as Markdown", () => text.value));
