import type { Call } from "../protocol.js";
import { type Instantiate, Server } from "../server/server.js";
import { listenToParent } from "../spawn.js";

/** Makes this worker an engine's. */
export function serve(instantiate: Instantiate): void {
  const server: Server = new Server(
    instantiate,
    listenToParent((call: Call) => server.respond(call)),
  );
}
