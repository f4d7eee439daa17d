import type { Call } from "../protocol.js";
import { type Instantiate, Server } from "../server/server.js";
import { listenToParent, postToParent } from "../spawn.js";

/** Makes this worker an engine's. */
export function serve(instantiate: Instantiate): void {
  const server = new Server(instantiate, postToParent);
  listenToParent((call: Call) => server.respond(call));
}
