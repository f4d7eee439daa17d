import { type Answerers, call } from "./answerers.js";
import type { Query } from "./protocol.js";
import { Resumption } from "./resume.js";

/** The reply of one of the routes that run no model. */
export function query(answerers: Answerers, path: Query, body: Uint8Array, signal?: AbortSignal): Promise<unknown> {
  const defaults = answerers.travellingDefaults;
  return call(answerers, "query", [path, defaults ? new Resumption(defaults).begin(body) : body], signal);
}
