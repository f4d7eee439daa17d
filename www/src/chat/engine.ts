// The engine that the chat keeps from one message to the next.

import { adapter } from "../adapter.js";
import { find, make } from "../dom.js";
import { on } from "../events.js";
import { device, sentence } from "../format.js";
import { assertWrites, type ChosenModel } from "../model/advice.js";
import type { Runner } from "../runner.js";
import type { Engine, EngineEvent, LoadOptions } from "../vendor/samebit/index.js";
import { findAbilities, showAbilities } from "./abilities.js";

const route = find("#route", HTMLSelectElement);
const status = find("#route-in-use", HTMLElement);

export class ChatEngine {
  readonly #runner: Runner;
  #engine: Engine | undefined;
  /** The engine is not the one to use next, but its answer is let finish. */
  #isOutdated = false;

  constructor(runner: Runner, view: HTMLElement) {
    this.#runner = runner;
    route.addEventListener("change", () => this.unload());
    on("model-changed", () => this.unload());
    on("deleting", (model) => model === this.#engine?.info.model && this.unload());
    on("view-changed", () => view.hidden && !runner.running && this.unload());
    on("job-ended", () => (this.#isOutdated || view.hidden) && this.unload());
    this.#showRoute();
  }

  async open(model: ChosenModel): Promise<Engine> {
    if (this.#engine) return this.#engine;
    const options = { route: route.value as LoadOptions["route"], onEvent: this.#onEvent };
    const engine = await this.#runner.load(model.source, options);
    try {
      assertWrites(engine.info, model);
      const found = await findAbilities(engine);
      if (!this.#isOutdated) showAbilities(found);
    } catch (error) {
      await engine.dispose();
      throw error;
    }
    this.#engine = engine;
    this.#showRoute();
    return engine;
  }

  unload(): void {
    this.#isOutdated = this.#runner.running;
    if (this.#isOutdated) return;
    this.#runner.retract("gpu");
    void this.#engine?.dispose();
    this.#engine = undefined;
    this.#showRoute();
  }

  readonly #onEvent = ({ type }: EngineEvent): void => {
    if (type === "gpu_lost") {
      this.#runner.notify("gpu", "The GPU was lost. The model is loading again, and the answer will go on.");
    } else if (type === "recovered") {
      this.#runner.retract("gpu");
      this.#showRoute();
    }
  };

  #showRoute(): void {
    status.replaceChildren("No model is loaded.");
    if (!this.#engine) return;
    const { info } = this.#engine;
    const badge = make("span", { class: `badge ${info.route}` }, info.route.toUpperCase());
    const inexact = info.exact ? "" : " Its results are close to the other routes', but not equal.";
    status.replaceChildren(badge, ` ${device(info)}. ${sentence(info.reason)}${inexact}`);
  }
}

void adapter.then((found) => found || find("[value=gpu]", HTMLOptionElement, route).remove());
