// The Same bits view: one set of prompts on the GPU and the CPU, and against another device's answers.

import { gpuChoice } from "../adapter.js";
import { openedReference } from "../compare/panel.js";
import { promptText, type Reference, type Settings } from "../compare/reference.js";
import { type Facts, find, verdictWriter } from "../dom.js";
import { PageError } from "../errors.js";
import { on } from "../events.js";
import { numberIn } from "../fields.js";
import { count, figure } from "../format.js";
import { blameModel, type ChosenModel } from "../model/advice.js";
import { chosenModel } from "../model/picker.js";
import { type Job, Runner } from "../runner.js";
import { followEnd, scrollToEnd } from "../scroll.js";
import { pleaseSend } from "../site.js";
import { type AgreeReport, agree, SamebitError } from "../vendor/samebit/index.js";
import { forEachRequest } from "./replies.js";
import { results } from "./results.js";
import { type GpuTally, Routes } from "./routes.js";
import { Round } from "./streams.js";
import { ownVerdict, verdictAgainst } from "./verdict.js";

interface Run {
  model: ChosenModel;
  settings: Settings;
  /** Another device's answers, to compare with. */
  reference: Reference | undefined;
}

interface Outcome {
  report: AgreeReport;
  modelDigest: string;
  tally: GpuTally;
  rounds: Round[];
}

const form = find("#compare", HTMLFormElement);
const promptBox = find("#prompts", HTMLTextAreaElement);
const status = find("#verdict", HTMLElement);
const say = verdictWriter(status);
const streams = find("#streams", HTMLElement);
const agreement = find("#agreement", HTMLElement);
const gpu = gpuChoice(form);
const runner = new Runner("Same bits", form, prepare);

let isStreaming = false;

function clearResults(): void {
  for (const part of [streams, agreement]) part.replaceChildren();
  say("");
}

function readSettings(): Settings {
  const prompts = promptBox.value.split("\n").flatMap((line) => line.trim() || []);
  if (prompts.length === 0) throw new PageError("There is no prompt.", "Write at least one.", { field: promptBox });
  const max_tokens = numberIn("#compare-tokens");
  const temperature = numberIn("#compare-temperature");
  const seed = numberIn("#compare-seed");
  return { prompts, max_tokens, temperature, seed: temperature ? seed : null, top_logprobs: 5, thinking: false };
}

async function answerAll({ model, settings }: Run, signal: AbortSignal): Promise<Outcome> {
  const options = { ...settings, repeat: 1, signal };
  const routes = new Routes(runner);
  const rounds: Round[] = [];
  let hasFinished = false;
  try {
    const { info } = await routes.load(model, await gpu.isWanted());
    await forEachRequest(options, (request, index) => {
      const round = new Round(promptText(settings.prompts[index] ?? ""), routes.engines);
      rounds.push(round);
      streams.append(round.element);
      say("", `Answering prompt ${index + 1} of ${settings.prompts.length}…`);
      return routes.ask(request, round, signal);
    });
    hasFinished = true;
    const { report } = await agree(routes.recorded(), options);
    return { report, modelDigest: info.modelDigest, tally: routes.tally, rounds };
  } finally {
    await routes.close(hasFinished);
  }
}

function show({ model, reference }: Run, { report, modelDigest, tally, rounds }: Outcome): void {
  const own = ownVerdict(report, tally);
  const across = reference && verdictAgainst(reference, report, modelDigest);
  const { kind, difference } = across ?? own;
  const text = across ? `${across.text} ${own.text.replace("Same bits. ", "")}` : own.text;
  say(kind, text, ...(own.kind === "differed" ? pleaseSend("the report") : []));
  if (difference?.place) {
    const { route, prompt, position } = difference.place;
    rounds[prompt]?.markUnequal(route === "cpu" ? "cpu" : "gpu", position);
  }
  const source = typeof model.source === "string" ? model.source : null;
  const losses: Facts = tally.losses > 0 ? [["GPU lost", count(tally.losses, "time")]] : [];
  agreement.append(...results(report, { model: source ?? model.name, source, modelDigest }, losses));
  status.scrollIntoView({ block: "center" });
}

function blame(error: unknown, { model, reference }: Run): unknown {
  if (!(error instanceof SamebitError && error.code === "context_length_exceeded")) return blameModel(error, model);
  const { promptTokens = 0, contextLength = 0 } = error;
  const counts = `${count(promptTokens, "token")}, and the context holds ${figure(contextLength)}`;
  const message = `Prompt ${streams.childElementCount} has ${counts}.`;
  if (reference?.settings)
    return new PageError(message, `Choose the ${reference.kind}'s model.`, { field: model.field });
  return new PageError(message, "Shorten that line.", { field: promptBox });
}

async function compare(run: Run, signal: AbortSignal): Promise<void> {
  clearResults();
  isStreaming = true;
  scrollToEnd();
  try {
    show(run, await answerAll(run, signal));
  } catch (error) {
    say("", signal.aborted ? "Stopped before there was a result." : "");
    throw blame(error, run);
  } finally {
    isStreaming = false;
  }
}

function prepare(): Job {
  const reference = openedReference();
  const run = { settings: reference?.settings ?? readSettings(), model: chosenModel(), reference };
  return (signal) => compare(run, signal);
}

// The page must not follow the results as they are added, or it would scroll past the verdict.
followEnd(form, () => isStreaming);
// A verdict must not stand below a report that it is not about.
on("reference-changed", () => {
  runner.stop();
  runner.clear();
  clearResults();
});
gpu.box.addEventListener("change", () => !runner.running && runner.retract("gpu"));
