// Runs one view's job with its Stop button, progress, notices and errors. The page runs one job at a time, to spare memory.

import { button, type Child, enable, find, focusQuietly, make } from "./dom.js";
import { ErrorBox } from "./errors.js";
import { announce, on } from "./events.js";
import { sentence, size } from "./format.js";
import { blameOffline } from "./offline.js";
import { HUB } from "./site.js";
import {
  type Engine,
  type EngineEvent,
  type LoadOptions,
  load,
  type ModelSource,
  type Progress,
} from "./vendor/samebit/index.js";

export type Job = (signal: AbortSignal) => Promise<void>;

/** Reads a view's fields, and throws if one is wrong. It returns no job if there is nothing to do. */
export type Prepare = () => Job | undefined;

/** What a notice is about. A later notice of the same cause replaces it. */
type Cause = "download" | "cache" | "gpu" | "other-view" | "thinking" | "images" | "new-chat";

const ONE_AT_A_TIME = "The page runs one model at a time, to spare memory.";

let latest: Runner | undefined;

export class Runner {
  readonly errors: ErrorBox;
  readonly #view: string;
  readonly #start: HTMLButtonElement;
  readonly #stop: HTMLButtonElement;
  readonly #bar = make("progress", { "aria-label": "Loading the model" });
  readonly #phase = make("span", { class: "quiet" });
  readonly #cancel = button("Cancel", () => this.stop());
  readonly #loading = make("div", { class: "loading", hidden: "" }, this.#phase, this.#bar, this.#cancel);
  readonly #notices = make("div", { "aria-live": "polite" });
  #controller: AbortController | undefined;
  #ended = Promise.resolve();

  /** Submitting `form` starts the job. `view` is the view's name, as other views speak of it. */
  constructor(view: string, form: HTMLFormElement, prepare: Prepare) {
    const activity = find(".activity", HTMLElement, form);
    activity.append(this.#loading, this.#notices);
    this.errors = new ErrorBox(activity);
    this.#view = view;
    this.#start = find("[type=submit]", HTMLButtonElement, form);
    this.#stop = find(".stop", HTMLButtonElement, form);
    this.#stop.addEventListener("click", () => this.stop());
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.start(prepare);
    });
    on("job-asked", this.errors.clear);
    on("model-changed", () => !this.running && this.clear());
    addEventListener("online", this.errors.clear);
  }

  get running(): boolean {
    return this.#controller !== undefined;
  }

  /** Resolves when the last job has cleaned up after itself. */
  get ended(): Promise<void> {
    return this.#ended;
  }

  start(prepare: Prepare): void {
    if (this.running) return;
    announce("job-asked");
    try {
      const job = prepare();
      if (job) this.#queue(job);
    } catch (error) {
      this.errors.show(error);
    }
  }

  stop(): void {
    this.#controller?.abort();
  }

  notify(cause: Cause, ...text: Child[]): void {
    this.retract(cause);
    this.#notices.append(make("p", { class: "notice", "data-cause": cause }, ...text));
  }

  retract(cause: Cause): void {
    this.#notices.querySelector(`[data-cause=${cause}]`)?.remove();
  }

  /** Takes down the error and every notice. */
  clear(): void {
    this.errors.clear();
    this.#notices.replaceChildren();
  }

  /** The caller disposes of the engine. */
  async load(source: ModelSource, options: LoadOptions): Promise<Engine> {
    let isLoading = true;
    const onProgress = (progress: Progress): void => {
      this.retract("download");
      if (isLoading) this.#showProgress(progress);
    };
    const onEvent = (event: EngineEvent): void => {
      if (event.type === "retry") this.notify("download", `${sentence(event.message)} Trying again…`);
      if (event.type === "waiting") this.notify("download", sentence(event.message));
      if (event.type === "not_cached") this.notify("cache", `${sentence(event.message)} The model runs all the same.`);
      options.onEvent?.(event);
    };
    this.#showProgress({ phase: "header", loaded: 0, total: 0 });
    try {
      return await load(source, { ...options, hub: HUB, signal: this.#controller?.signal, onProgress, onEvent });
    } finally {
      isLoading = false;
      this.retract("download");
      if (document.activeElement === this.#cancel) focusQuietly(this.#stop.parentElement);
      this.#loading.hidden = true;
      announce("cache-changed");
    }
  }

  #queue(job: Job): void {
    const other = latest;
    this.clear();
    if (other?.running) {
      other.stop();
      other.notify("other-view", `This was stopped because you started ${this.#view}. ${ONE_AT_A_TIME}`);
      this.notify("other-view", `${other.#view} was still running, and has been stopped. ${ONE_AT_A_TIME}`);
    }
    const controller = new AbortController();
    this.#setController(controller);
    this.#ended = (other?.ended ?? Promise.resolve()).then(() => this.#run(job, controller.signal));
    latest = this;
  }

  async #run(job: Job, signal: AbortSignal): Promise<void> {
    const failure = await job(signal).catch((error) => !signal.aborted && blameOffline(error));
    this.retract("download");
    this.#setController(undefined);
    announce("job-ended");
    if (failure) this.errors.show(failure);
  }

  #setController(controller: AbortController | undefined): void {
    this.#controller = controller;
    enable(this.#start, !controller);
    enable(this.#stop, Boolean(controller));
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
