// A report as a file. It is the report of `samebit agree`, with one more field for the model's source.

import { make } from "../dom.js";
import { isObject, isText, objectOf, orNull } from "../shape.js";
import { type AgreeReport, agree } from "../vendor/samebit/index.js";
import { type Origin, type Reference, referenceOf } from "./reference.js";

/** Of the field `demo`. A page passes over a version that it does not know, and opens the rest. */
const VERSION = 1;
const LABEL = "saved";
/** What the hub's names look like. A report names any other model by its last part, which cannot be loaded. */
const HUB_NAME = /^\w[\w.-]*\/\w[\w.:-]*$/;

const hasOrigin = objectOf({
  version: (version) => version === VERSION,
  model: isText,
  source: orNull(isText),
  modelDigest: isText,
});

export function saveReport(report: AgreeReport, origin: Origin): void {
  const json = JSON.stringify({ ...report, demo: { version: VERSION, ...origin } });
  const href = URL.createObjectURL(new Blob([json], { type: "application/json" }));
  make("a", { href, download: "samebit-agree.json" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function originOf(demo: unknown, { routes }: AgreeReport): Partial<Origin> {
  if (hasOrigin(demo)) return { model: demo.model, source: demo.source, modelDigest: demo.modelDigest };
  const model = routes.find((route) => route.model)?.model ?? "";
  return { model, source: HUB_NAME.test(model) ? model : null };
}

export async function readReport(text: string): Promise<Reference> {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch (cause) {
    throw new Error(`it is cut short, or is not JSON: ${(cause as Error).message}`);
  }
  if (!isObject(json) || json.format !== "samebit-agree") throw new Error("it is JSON, but no report of samebit's");
  const { format, version, settings, routes, demo } = json;
  // The package checks the report, and fills in the settings that it leaves out.
  const { report } = await agree({ [LABEL]: { format, version, settings, routes } as AgreeReport });
  // The package has put LABEL before each route's label, or in its place.
  for (const [index, route] of report.routes.entries()) {
    route.label = (routes as AgreeReport["routes"])[index]?.label ?? LABEL;
  }
  return referenceOf(report, originOf(demo, report));
}
