// The GPU's and the CPU's engines in one run, and a record of who really wrote each token.

import { enable, find } from "../dom.js";
import { count, device, figure, sentence } from "../format.js";
import { assertWrites, type ChosenModel } from "../model/advice.js";
import type { Runner } from "../runner.js";
import {
  type ChatCompletion,
  type ChatParams,
  type Engine,
  type EngineEvent,
  SamebitError,
} from "../vendor/samebit/index.js";
import { replay, streamWhole } from "./replies.js";
import type { Round } from "./streams.js";

/** What became of the GPU's side. */
export interface GpuTally {
  losses: number;
  tokensOnGpu: number;
  /** Those that the CPU wrote in a lost GPU's place. */
  tokensOnCpu: number;
}

const kill = find("#kill", HTMLButtonElement);

export class Routes {
  readonly engines = new Map<string, Engine>();
  readonly tally: GpuTally = { losses: 0, tokensOnGpu: 0, tokensOnCpu: 0 };
  readonly #runner: Runner;
  readonly #replies = new Map<string, ChatCompletion[]>();
  #round: Round | undefined;
  #gpuName = "";
  /** A press waits for the GPU's next token, so that the loss falls within an answer however fast the GPU is. */
  #killing: "wanted" | "begun" | undefined;

  constructor(runner: Runner) {
    this.#runner = runner;
    kill.addEventListener("click", this.#onKill);
  }

  async load(model: ChosenModel, withGpu: boolean): Promise<Engine> {
    if (withGpu) await this.#loadGpu(model);
    const cpu = await this.#runner.load(model.source, { route: "cpu" });
    this.engines.set("cpu", cpu);
    assertWrites(cpu.info, model);
    return cpu;
  }

  /** Streams the request from every engine into `round`, and returns the first reply. */
  async ask(request: ChatParams, round: Round, signal: AbortSignal): Promise<ChatCompletion | undefined> {
    this.#round = round;
    const askOne = async ([route, engine]: [string, Engine]) => {
      const reply = await streamWhole(engine, request, signal, (token) => {
        round.add(route, token);
        if (route === "gpu") this.#onGpuToken(engine);
      });
      this.#replies.set(route, [...(this.#replies.get(route) ?? []), reply]);
      return reply;
    };
    const [first] = await Promise.all([...this.engines].map(askOne));
    return first;
  }

  /** The replies as routes for `agree`. Their labels and devices say what wrote them. */
  recorded(): Record<string, Engine> {
    const { tokensOnGpu, tokensOnCpu } = this.tally;
    const routes: Record<string, Engine> = {};
    for (const [route, { info }] of this.engines) {
      const replies = this.#replies.get(route) ?? [];
      if (route === "cpu") routes.cpu = replay(device(info), replies);
      else if (tokensOnCpu === 0) routes.gpu = replay(this.#gpuName, replies);
      else {
        const both = `${this.#gpuName} for ${count(tokensOnGpu, "token")}, then ${device(info)} for ${figure(tokensOnCpu)}`;
        routes[tokensOnGpu > 0 ? "gpu-then-cpu" : "cpu-for-gpu"] = replay(both, replies);
      }
    }
    return routes;
  }

  async close(hasFinished: boolean): Promise<void> {
    kill.removeEventListener("click", this.#onKill);
    enable(kill, false);
    if (!hasFinished) this.#runner.retract("gpu");
    if (this.#killing && hasFinished) {
      this.#runner.notify("gpu", "The GPU had finished before it could be killed. Run again, and press sooner.");
    }
    await Promise.all(Array.from(this.engines.values(), (engine) => engine.dispose()));
  }

  async #loadGpu(model: ChosenModel): Promise<void> {
    enable(kill, true);
    let engine: Engine;
    try {
      engine = await this.#runner.load(model.source, { route: "gpu", onEvent: this.#onEvent });
    } catch (error) {
      if (!(error instanceof SamebitError && error.code === "gpu_unavailable")) throw error;
      return this.#goOnAlone(error.message);
    }
    const { route, exact, reason } = engine.info;
    if (route === "cpu") {
      this.#goOnAlone("The GPU was lost while the model loaded, and no new device came");
      return engine.dispose();
    }
    this.engines.set("gpu", engine);
    this.#gpuName = engine.info.device;
    if (!exact) this.#runner.notify("gpu", `This GPU is close to the CPU, not exact. ${sentence(reason)}`);
  }

  #goOnAlone(why: string): void {
    this.#runner.notify("gpu", `${sentence(why)} The CPU runs alone.`);
    this.#killing = undefined;
    enable(kill, false);
  }

  #onGpuToken(engine: Engine): void {
    this.tally[engine.info.route === "gpu" ? "tokensOnGpu" : "tokensOnCpu"]++;
    if (this.#killing !== "wanted") return;
    this.#killing = "begun";
    // An engine that cannot take this fails its stream too.
    engine.loseGpu().catch(() => {});
  }

  readonly #onKill = (): void => {
    this.#killing = "wanted";
    enable(kill, false);
    this.#runner.notify("gpu", "The GPU will be destroyed after its next token.");
  };

  readonly #onEvent = (event: EngineEvent): void => {
    if (event.type === "gpu_lost") {
      this.tally.losses++;
      this.#round?.mark("gpu", "GPU lost");
      this.#runner.notify("gpu", "The GPU is gone. Loading the model again…");
    } else if (event.type === "recovered") {
      const isOnGpu = event.info.route === "gpu";
      if (!isOnGpu) this.#round?.mark("gpu", "CPU from here");
      const successor = isOnGpu ? "with a new GPU device" : "on the CPU";
      this.#runner.notify("gpu", `The GPU was lost, and the answer went on ${successor}.`);
      this.#killing = undefined;
      enable(kill, isOnGpu);
    }
  };
}
