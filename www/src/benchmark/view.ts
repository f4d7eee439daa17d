// The Benchmark view.

import { gpuChoice } from "../adapter.js";
import { copyButton } from "../copy.js";
import { type Facts, factList, find } from "../dom.js";
import { count } from "../format.js";
import { chosenModel } from "../model/picker.js";
import { Runner } from "../runner.js";
import { deviceFacts } from "./device.js";
import { type Measurement, measure } from "./measure.js";
import { charts, markdown } from "./results.js";

const form = find("#measure", HTMLFormElement);
const status = find("#measuring", HTMLElement);
const text = find("#report-text", HTMLTextAreaElement);
const wantsGpu = gpuChoice(form);
const runner = new Runner(form, benchmark);
const aboutDevice = deviceFacts();

async function show(measurements: Measurement[], facts: Facts): Promise<void> {
  find("#charts", HTMLElement).replaceChildren(...charts(measurements));
  text.value = markdown(measurements, [...facts, ...(await aboutDevice)]);
}

async function benchmark(signal: AbortSignal): Promise<void> {
  const number = (id: string) => find(id, HTMLInputElement).valueAsNumber;
  const [promptTokens, answerTokens, runs] = [number("#prompt-tokens"), number("#answer-tokens"), number("#runs")];
  const { name, source } = chosenModel();
  const measurements: Measurement[] = [];
  const facts: Facts = [
    ["Model", name],
    ["Workload", `${promptTokens} tokens of prompt, ${answerTokens} of answer, median of ${count(runs, "run")}`],
  ];
  status.textContent = "";
  await show(measurements, facts);
  try {
    // The CPU goes first, so that its figures stay if a slow GPU is stopped or fails.
    for (const route of (await wantsGpu()) ? (["cpu", "gpu"] as const) : (["cpu"] as const)) {
      const engine = await runner.load(source, { route, speculate: false });
      const onRun = (run: number) => {
        status.textContent = `${route.toUpperCase()}: ${run ? `run ${run} of ${runs}` : "warming up"}…`;
      };
      const measuring = measure(engine, { promptTokens, answerTokens, runs }, signal, onRun);
      measurements.push(await measuring.finally(() => engine.dispose()));
      status.textContent = "";
      await show(measurements, facts);
    }
    status.textContent = `Measured ${name}.`;
  } catch (error) {
    status.textContent = signal.aborted ? "Stopped." : "";
    if (!signal.aborted) await show(measurements, [...facts, ["Error", String(error)]]);
    throw error;
  }
}

find("#bug-report", HTMLElement).append(copyButton("Copy as Markdown", () => text.value));
void aboutDevice.then((facts) => find("#device", HTMLElement).append(factList(facts)));
void show([], []);
