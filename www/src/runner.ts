// Runs one view's job with its Stop button, progress and errors. The page runs one job at a time, to spare memory.

import { button, find, make } from "./dom.js";
import { showError } from "./errors.js";
import { announce } from "./events.js";
import { sentence, size } from "./format.js";
import { type Engine, type LoadOptions, load, type ModelSource, type Progress } from "./vendor/samebit/index.js";

const hub = find("meta[name=hub]", HTMLMetaElement).content;

let latest = { controller: new AbortController(), ended: Promise.resolve() };

export class Runner {
  readonly #start: HTMLButtonElement;
  readonly #stop: HTMLButtonElement;
  readonly #bar = make("progress", { "aria-label": "Loading the model" });
  readonly #phase = make("span", { class: "quiet" });
  readonly #cancel = button("Cancel", () => this.stop());
  readonly #loading = make("div", { class: "loading", hidden: "" }, this.#phase, this.#bar, this.#cancel);
  readonly #notice = make("p", { class: "notice", "aria-live": "polite" });
  readonly #error = make("div", { class: "error", role: "alert", hidden: "" });
  #controller: AbortController | undefined;

  /** Submitting `form` runs `job`. */
  constructor(form: HTMLFormElement, job: (signal: AbortSignal) => Promise<void>) {
    this.#start = find("[type=submit]", HTMLButtonElement, form);
    this.#stop = find(".stop", HTMLButtonElement, form);
    find(".activity", HTMLElement, form).append(this.#loading, this.#notice, this.#error);
    this.#stop.addEventListener("click", () => this.stop());
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      if (this.running) return;
      const [before, controller] = [latest, new AbortController()];
      this.#setController(controller);
      before.controller.abort();
      latest = { controller, ended: before.ended.then(() => this.#run(job, controller.signal)) };
    });
  }

  get running(): boolean {
    return this.#controller !== undefined;
  }

  stop(): void {
    this.#controller?.abort();
  }

  notify(text: string): void {
    this.#notice.textContent = text;
  }

  /** The caller disposes of the engine. */
  async load(source: ModelSource, options: LoadOptions): Promise<Engine> {
    this.#showProgress({ phase: "header", loaded: 0, total: 0 });
    let [loading, retried] = [true, false];
    try {
      return await load(source, {
        ...options,
        hub,
        signal: this.#controller?.signal,
        onProgress: (progress) => loading && this.#showProgress(progress),
        onEvent: (event) => {
          if (event.type === "retry") this.notify(`${sentence(event.message)} Trying again…`);
          if (event.type === "not_cached") this.notify(`${sentence(event.message)} The model runs all the same.`);
          retried = event.type === "retry";
          options.onEvent?.(event);
        },
      });
    } finally {
      loading = false;
      if (retried) this.notify("");
      if (document.activeElement === this.#cancel) this.#stop.focus();
      this.#loading.hidden = true;
      announce("cache-changed");
    }
  }

  async #run(job: (signal: AbortSignal) => Promise<void>, signal: AbortSignal): Promise<void> {
    this.#error.hidden = true;
    this.notify("");
    let failure: unknown;
    await job(signal).catch((error) => {
      if (!signal.aborted) failure = error;
    });
    this.#setController(undefined);
    announce("job-ended");
    if (failure) showError(this.#error, failure);
  }

  /** A disabled button would drop the keyboard's focus, so the other one takes it. */
  #setController(controller: AbortController | undefined): void {
    this.#controller = controller;
    const [enabled, disabled] = controller ? [this.#stop, this.#start] : [this.#start, this.#stop];
    enabled.disabled = false;
    if (document.activeElement === disabled) enabled.focus({ preventScroll: true });
    disabled.disabled = true;
  }

  #showProgress({ phase, loaded, total }: Progress): void {
    this.#loading.hidden = false;
    if (phase === "weights" && total > 0) this.#bar.value = loaded / total;
    else this.#bar.removeAttribute("value");
    this.#phase.textContent = {
      header: "Reading the model's header…",
      prepare: "Preparing the device…",
      weights: `Loading: ${size(loaded)} of ${size(total)}`,
    }[phase];
  }
}
