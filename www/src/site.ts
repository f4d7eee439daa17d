// The settings that the build, or the server of `make demo`, has written into the page.

import { type Child, find, make } from "./dom.js";

export const HUB = find("meta[name=hub]", HTMLMetaElement).content;

const REPORT_URL = find("meta[name=report-url]", HTMLMetaElement).content;

/** Asks the visitor to send `what` in. A build that names no address says nothing of sending. */
export function pleaseSend(what: string): Child[] {
  if (!REPORT_URL) return [];
  const address = REPORT_URL.replace(/^(https:\/\/|mailto:)|\?.*/g, "");
  const link = make("a", { href: REPORT_URL, target: "_blank", rel: "noopener" }, address);
  return [` Please send ${what} to `, link, "."];
}
