/** A server answers while the model loads here, and then this device takes over. */

import { type Answerers, Changes, type Setback } from "../answerers.js";
import type { Connection } from "../connection.js";
import { loadOwn } from "../device.js";
import { abortError, disposedError, goneError, type SamebitError, toError } from "../error.js";
import type { EngineEvent, EngineInfo } from "../options.js";
import type { Notice, WasmInfo } from "../protocol.js";
import { defaultsOf, type Recipe } from "../recipe.js";
import { loadShared } from "../shared/member.js";
import { differences, likeliest, noInfo } from "./infos.js";
import type { RemoteServer } from "./server.js";

/** How long a load waits for the server's `info`. */
const GREETING_MS = 800;
/** How long a shared engine that is already running has to show itself, before the server is asked. */
const HEAD_START_MS = 150;
/** Before each further try of the server. The last repeats for as long as this device may still get ready. */
const WAITS_MS = [100, 1000, 2000, 4000];

interface Parts {
  recipe: Recipe;
  server: RemoteServer;
  isShared: boolean;
  onNotice: (notice: Notice) => void;
}

export async function loadWithRemote(parts: Parts, signal: AbortSignal | undefined): Promise<Answerers> {
  const handover = new Handover(parts);
  try {
    await handover.start(signal);
    return handover;
  } catch (error) {
    handover.dispose();
    throw error;
  }
}

class Handover implements Answerers {
  readonly #parts: Parts;
  readonly #changes = new Changes();
  readonly #disposal = new AbortController();
  readonly travellingDefaults: object;
  #info: EngineInfo = noInfo();
  #device: Answerers | undefined;
  #deviceFailure: SamebitError | undefined;
  /** No prompt is sent before the server has shown what it is. */
  #serverInfos: WasmInfo[] | undefined;
  #serverFailure: SamebitError | undefined;
  #isGreeting = false;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.travellingDefaults = defaultsOf(parts.recipe);
  }

  get info(): EngineInfo {
    return this.#device?.info ?? this.#info;
  }

  async start(signal: AbortSignal | undefined): Promise<void> {
    if (signal?.aborted) throw abortError(signal);
    const { recipe, isShared, onNotice } = this.#parts;
    const deadline = performance.now() + GREETING_MS;
    (isShared ? loadShared : loadOwn)(recipe, onNotice, this.#disposal.signal).then(
      (device) => this.#takeOver(device),
      (cause) => this.#stayOnServer(toError(cause)),
    );
    if (isShared) await this.#changes.next(signal, HEAD_START_MS);
    if (!this.#device) this.#greet();
    while (this.#isGreeting && !this.#device && performance.now() < deadline) {
      await this.#changes.next(signal, deadline - performance.now());
    }
  }

  async choose(signal: AbortSignal | undefined, setback?: Setback): Promise<Connection> {
    const server = this.#parts.server.connection;
    if (this.#device && setback && setback.connection !== server) return this.#device.choose(signal, setback);
    if (setback && setback.error.code !== "upstream_failed") throw setback.error;
    if (setback) this.#noteServerFailure(setback.error);
    const isSettled = (): boolean => this.#disposal.signal.aborted || this.#device !== undefined;
    for (let failures = setback?.count ?? 0; !isSettled(); failures++) {
      if (this.#deviceFailure && failures > WAITS_MS.length) {
        throw goneError(`${this.#serverFailure?.message}; nor can this device answer: ${this.#deviceFailure.message}`);
      }
      if (failures > 0) await this.#changes.next(signal, WAITS_MS[Math.min(failures, WAITS_MS.length) - 1]);
      if (!this.#serverInfos && !isSettled()) this.#greet();
      while (this.#isGreeting && !isSettled()) await this.#changes.next(signal);
      if (this.#serverInfos && !isSettled()) return server;
    }
    if (!this.#device) throw disposedError();
    return this.#device.choose(signal);
  }

  async dispose(): Promise<void> {
    this.#disposal.abort();
    this.#parts.server.connection.end(disposedError());
    this.#changes.announce();
    await this.#device?.dispose();
  }

  #tell(event: EngineEvent): void {
    if (!this.#disposal.signal.aborted) this.#parts.onNotice({ event });
  }

  async #greet(): Promise<void> {
    if (this.#isGreeting) return;
    this.#isGreeting = true;
    const { server, recipe } = this.#parts;
    try {
      const infos = await server.infos();
      const info = likeliest(infos, recipe.source);
      // The server would answer a request for it with the base model.
      const lacking = recipe.adapters.find(([name]) => !info.adapters.includes(name));
      if (lacking) throw goneError(`the server has no adapter "${lacking[0]}"`);
      this.#serverInfos = infos;
      this.#info = { ...info, answeredBy: "server" };
      server.model = this.#info.model;
      this.#compare();
    } catch (cause) {
      this.#noteServerFailure(toError(cause));
    }
    this.#isGreeting = false;
    this.#changes.announce();
  }

  /** The app hears of each new cause once, however many calls meet it. */
  #noteServerFailure(error: SamebitError): void {
    const isNews = !this.#device && error.message !== this.#serverFailure?.message;
    this.#serverFailure = error;
    if (isNews) this.#tell({ type: "remote_failed", message: error.message });
  }

  #stayOnServer(error: SamebitError): void {
    this.#deviceFailure = error;
    this.#tell({
      type: "device_failed",
      message: `the server goes on answering, with a model that could not be compared: ${error.message}`,
      error,
    });
    this.#changes.announce();
  }

  #takeOver(device: Answerers): void {
    if (this.#disposal.signal.aborted) return void device.dispose();
    this.#device = device;
    this.#parts.server.isSealed = true;
    this.#compare();
    this.#tell({ type: "handover", message: "this device answers from now on", info: device.info });
    this.#changes.announce();
  }

  /** Once both are known, moves the server's answers here, if this device would have given the same. */
  #compare(): void {
    if (!this.#device || !this.#serverInfos) return;
    const own = this.#device.info;
    if (this.#serverInfos.some((info) => differences(info, own).length === 0)) {
      this.#parts.server.connection.end(goneError("this device has taken over"));
    } else {
      const message = `the server and this device give other answers: ${differences(this.#info, own).join("; ")}`;
      this.#tell({ type: "remote_mismatch", message });
    }
  }
}
