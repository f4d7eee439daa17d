// The Same bits view: one set of prompts on the GPU and the CPU.

import { gpuChoice } from "../adapter.js";
import { type Facts, find } from "../dom.js";
import { FieldError } from "../errors.js";
import { count, device, sentence } from "../format.js";
import { chosenModel } from "../model/picker.js";
import { Runner } from "../runner.js";
import { followEnd, scrollToEnd } from "../scroll.js";
import {
  type AgreeOptions,
  agree,
  type ChatParams,
  type Engine,
  type EngineEvent,
  type ModelSource,
  SamebitError,
} from "../vendor/samebit/index.js";
import { results, verdict } from "./results.js";
import { sideBySide, streamWhole } from "./side-by-side.js";
import { Round } from "./streams.js";

const form = find("#compare", HTMLFormElement);
const kill = find("#kill", HTMLButtonElement);
const status = find("#verdict", HTMLElement);
const streams = find("#streams", HTMLElement);
const agreement = find("#agreement", HTMLElement);
const wantsGpu = gpuChoice(form);
const runner = new Runner(form, compare);

let round: Round | undefined;
let losses = 0;
/** A press waits for the GPU's next token, so that the loss falls within an answer however fast the GPU is. */
let killing: "wanted" | "begun" | undefined;

function say(kind: string, text: string): void {
  status.className = kind;
  status.textContent = text;
}

function allowKill(allowed: boolean): void {
  if (!allowed && document.activeElement === kill) find(".stop", HTMLButtonElement, form).focus();
  kill.disabled = !allowed;
}

function readSettings(): AgreeOptions & { prompts: string[] } {
  const box = find("#prompts", HTMLTextAreaElement);
  const prompts = box.value.split("\n").flatMap((line) => line.trim() || []);
  if (prompts.length === 0) throw new FieldError("There is no prompt.", "Write at least one.", box);
  const number = (name: string) => find(`#compare-${name}`, HTMLInputElement).valueAsNumber;
  const temperature = number("temperature");
  return { prompts, repeat: 1, max_tokens: number("tokens"), temperature, seed: temperature ? number("seed") : null };
}

function onEvent(event: EngineEvent): void {
  if (event.type === "gpu_lost") {
    losses++;
    round?.mark("gpu", "GPU lost");
    runner.notify("The GPU is gone. Loading the model again…");
  } else if (event.type === "recovered") {
    const onGpu = event.info.route === "gpu";
    runner.notify(`The GPU was lost, and the answer went on ${onGpu ? "with a new GPU device" : "on the CPU"}.`);
    killing = undefined;
    allowKill(onGpu);
  }
}

async function loadGpu(source: ModelSource): Promise<Engine | undefined> {
  allowKill(true);
  try {
    const engine = await runner.load(source, { route: "gpu", onEvent });
    if (!engine.info.exact) runner.notify(`This GPU is close to the CPU, not exact. ${sentence(engine.info.reason)}`);
    return engine;
  } catch (error) {
    if (!(error instanceof SamebitError && error.code === "gpu_unavailable")) throw error;
    runner.notify(`${sentence(error.message)} The CPU runs alone.`);
    killing = undefined;
    allowKill(false);
    return undefined;
  }
}

function askAll(engines: Map<string, Engine>, prompts: string[], signal: AbortSignal) {
  return (request: ChatParams, index: number) => {
    const shown = new Round(prompts[index] ?? "", [...engines.keys()]);
    round = shown;
    streams.append(shown.element);
    say("", `Answering prompt ${index + 1} of ${prompts.length}…`);
    const ask = async ([route, engine]: [string, Engine]) => {
      const reply = await streamWhole(engine, request, signal, (token) => {
        shown.add(route, token);
        if (route !== "gpu" || killing !== "wanted") return;
        killing = "begun";
        // An engine that cannot take this fails its stream too.
        engine.loseGpu().catch(() => {});
      });
      if (route === "gpu" && index === prompts.length - 1) allowKill(false);
      return reply;
    };
    return Promise.all([...engines].map(ask));
  };
}

async function compare(signal: AbortSignal): Promise<void> {
  const [settings, { name, source }] = [readSettings(), chosenModel()];
  const engines = new Map<string, Engine>();
  for (const part of [streams, agreement]) part.replaceChildren();
  [round, losses, killing] = [undefined, 0, undefined];
  say("", "");
  scrollToEnd();
  try {
    const gpu = (await wantsGpu()) && (await loadGpu(source));
    if (gpu) engines.set("gpu", gpu);
    engines.set("cpu", await runner.load(source, { route: "cpu" }));
    const facts: Facts = [...engines].map(([route, { info }]) => [route.toUpperCase(), device(info)]);
    const standIns = sideBySide(engines, askAll(engines, settings.prompts, signal));
    const { report } = await agree(standIns, { ...settings, signal });
    if (losses > 0) facts.push(["GPU lost", count(losses, "time")]);
    if (killing) runner.notify("The GPU had finished before it could be killed. Run again, and press sooner.");
    say(...verdict(report));
    agreement.append(...results(report, name, facts));
    status.scrollIntoView({ block: "center" });
  } catch (error) {
    say("", signal.aborted ? "Stopped before there was a result." : "");
    if (killing) runner.notify("");
    throw error;
  } finally {
    allowKill(false);
    await Promise.all(Array.from(engines.values(), (engine) => engine.dispose()));
  }
}

followEnd(form, () => runner.running);
kill.addEventListener("click", () => {
  killing = "wanted";
  allowKill(false);
  runner.notify("The GPU will be destroyed after its next token.");
});
