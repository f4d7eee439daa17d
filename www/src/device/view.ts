// The This device view: the page's twin of `samebit report`. It checks and times each route, and downloads no model.

import { adapter, gpuChoice, isSoftware } from "../adapter.js";
import { type Measurement, measure } from "../benchmark/measure.js";
import { charts, markdown } from "../benchmark/results.js";
import { copyButton } from "../copy.js";
import { type Facts, factList, find, verdictWriter } from "../dom.js";
import { sentence } from "../format.js";
import { blameOffline } from "../offline.js";
import { Runner } from "../runner.js";
import { pleaseSend } from "../site.js";
import type { EngineEvent, EngineInfo } from "../vendor/samebit/index.js";
import { deviceFacts } from "./facts.js";
import { generateModel } from "./model.js";
import { digestOfAnswers, TRIALS, type Trial } from "./trials.js";

interface Finding {
  isExact: boolean;
  /** One sentence, which names the route. */
  summary: string;
  details: Facts;
  measurement?: Measurement;
}

const form = find("#try", HTMLFormElement);
const size = find("#trial", HTMLSelectElement);
const status = find("#device-verdict", HTMLElement);
const say = verdictWriter(status);
const result = find("#device-result", HTMLElement);
const text = find("#device-text", HTMLTextAreaElement);
const gpu = gpuChoice(form);
const runner = new Runner("This device", form, () => tryDevice);

async function tryRoute(
  route: EngineInfo["route"],
  files: File[],
  trial: Trial,
  signal: AbortSignal,
): Promise<Finding> {
  const name = route.toUpperCase();
  const details: Facts = [];
  const onEvent = (event: EngineEvent) => event.type === "gpu_lost" && details.push(["GPU lost", event.message]);
  say("", `${name}: loading…`);
  const engine = await runner.load(files, { route, quantize: "q4_0", speculate: false, onEvent });
  try {
    say("", `${name}: checking its bits…`);
    const found = await digestOfAnswers(engine, signal);
    const measurement = await measure(engine, route, trial.workload, signal, () => say("", `${name}: timing…`));
    if (!measurement) return { isExact: false, summary: "The GPU was lost, and no new device came.", details };
    const { exact, kernels, checkMs, sampler } = measurement.info;
    const isExact = exact && found === trial.expected;
    details.push([`${name} digest`, found]);
    if (kernels) {
      details.push(["Kernels", `${kernels}; the sampler runs on the ${sampler.toUpperCase()}`]);
      details.push(["Device check", `${exact ? "exact" : "close, and not exact"}, in ${Math.round(checkMs)} ms`]);
    }
    const summary = `The ${name} gives ${isExact ? "the expected bits" : "other bits than expected"}.`;
    return { isExact, summary, details, measurement };
  } finally {
    await engine.dispose();
  }
}

/** A route that fails is what a report is for, so its error is a finding. Being offline is not. */
async function failedRoute(route: string, error: unknown, signal: AbortSignal): Promise<Finding> {
  if (signal.aborted || (await blameOffline(error)) !== error) throw error;
  const summary = `The ${route.toUpperCase()} could not be tried. ${sentence((error as Error).message)}`;
  return { isExact: false, summary, details: [] };
}

async function show(findings: Finding[], { shape, expected }: Trial, withGpu: boolean): Promise<void> {
  const measurements = findings.flatMap(({ measurement }) => measurement ?? []);
  const summaries = [...findings.map(({ summary }) => summary), ...(withGpu ? [] : ["No GPU was tried."])].join(" ");
  const facts: Facts = [
    ["Result", summaries],
    ["Model", `random weights in ${shape.name}, as Q4_0`],
    ["Expected digest", expected],
    ...findings.flatMap(({ details }) => details),
    ...(await deviceFacts()),
  ];
  text.value = markdown("samebit on this device", measurements, facts);
  find("#device-charts", HTMLElement).replaceChildren(...charts(measurements));
  result.hidden = false;
  say(findings.every(({ isExact }) => isExact) ? "agreed" : "differed", summaries);
  status.scrollIntoView({ block: "center" });
}

async function tryDevice(signal: AbortSignal): Promise<void> {
  const withGpu = await gpu.isWanted();
  const trial = size.value === "tiny" ? TRIALS.tiny : TRIALS.full;
  const files = generateModel(trial.shape);
  const findings: Finding[] = [];
  result.hidden = true;
  try {
    for (const route of withGpu ? (["cpu", "gpu"] as const) : (["cpu"] as const)) {
      findings.push(await tryRoute(route, files, trial, signal).catch((error) => failedRoute(route, error, signal)));
    }
  } catch (error) {
    say("", signal.aborted ? "Stopped before there was a result." : "");
    throw error;
  }
  await show(findings, trial, withGpu);
}

find("#device-sending", HTMLElement).append(...pleaseSend("this text"));
text.after(copyButton("Copy as Markdown", () => text.value));
void deviceFacts().then((facts) => find("#device", HTMLElement).append(factList(facts)));
void adapter.then((found) => {
  if (found && isSoftware(found)) size.value = "tiny";
});
