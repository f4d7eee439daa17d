/** One `load` of a shared engine. */

import { type Answerers, Changes, type Setback } from "../answerers.js";
import { Connection } from "../connection.js";
import type { LoadHere } from "../device.js";
import { disposedError, toError } from "../error.js";
import type { EngineInfo } from "../options.js";
import type { Notice } from "../protocol.js";
import { defaultsOf, type Recipe } from "../recipe.js";
import { branchOf } from "./branch.js";
import { shareOf } from "./registry.js";
import type { Member, Share } from "./share.js";

export const loadShared: LoadHere = async (recipe, onNotice, signal) => {
  const load = new SharedLoad(recipe, onNotice);
  try {
    await load.choose(signal);
    return load;
  } catch (error) {
    load.dispose();
    throw error;
  }
};

class SharedLoad implements Answerers, Member {
  readonly #share: Share;
  readonly #listener: (notice: Notice) => void;
  readonly #changes = new Changes();
  #branch: Connection | undefined;
  #left: Promise<void> | undefined;
  readonly travellingDefaults: object;
  /** It is set before the load resolves. */
  info!: EngineInfo;

  constructor(recipe: Recipe, listener: (notice: Notice) => void) {
    this.#listener = listener;
    this.travellingDefaults = defaultsOf(recipe);
    this.#share = shareOf(recipe);
    this.#share.join(this);
  }

  onNotice(notice: Notice): void {
    if ("info" in notice) this.info = notice.info;
    // A new owner's load is not this one's, which has resolved.
    else if ("event" in notice || !this.info) this.#listener(notice);
  }

  onChange(): void {
    const { running } = this.#share;
    this.#branch = running && Connection.over(branchOf(running.connection));
    if (running) this.info = running.info;
    this.#changes.announce();
  }

  async choose(signal: AbortSignal | undefined, setback?: Setback): Promise<Connection> {
    if (setback && setback.error.code !== "upstream_failed") throw setback.error;
    while (!this.#left) {
      if (this.#share.failure) throw toError(this.#share.failure);
      if (this.#branch && !signal?.aborted) return this.#branch;
      await this.#changes.next(signal);
    }
    throw disposedError();
  }

  dispose(): Promise<void> {
    this.#left ??= this.#share.leave(this);
    this.#branch?.end(disposedError());
    this.#changes.announce();
    return this.#left;
  }
}
