// Opens another device's report, link or digest in the Same bits view. It runs nothing, and downloads no model.

import { type Facts, factList, find, focusQuietly, make, onFilesChosen } from "../dom.js";
import { ErrorBox, PageError } from "../errors.js";
import { announce, on } from "../events.js";
import { routeName, size } from "../format.js";
import { suggestModel, withdrawSuggestion } from "../model/picker.js";
import { blameOffline } from "../offline.js";
import { goTo } from "../views.js";
import { readDigestText } from "./digest-text.js";
import { hasLink, readLink } from "./link.js";
import { describeSettings, MAX_PROMPTS, promptText, type Reference } from "./reference.js";
import { readReport } from "./report.js";

const MAX_BYTES = 32e6;
const MAX_ROUTES = 64;

const panel = find("#other-device", HTMLDetailsElement);
const box = find("#pasted", HTMLTextAreaElement);
const chooser = find("#choose-report", HTMLButtonElement);
const card = find("#reference", HTMLElement);
const errors = new ErrorBox(panel);

let reference: Reference | undefined;
/** The page's hash, if the reference was read from there. */
let followedLink: string | undefined;

export const openedReference = (): Reference | undefined => reference;

function contents({ kind, model, source, settings, routes }: Reference): HTMLElement[] {
  const facts: Facts = routes.map(({ label, digest }) => [`Digest (${routeName(label)})`, digest]);
  if (settings) facts.unshift(["Settings", describeSettings(settings)]);
  if (source || model) facts.unshift(["Model", source || `${model}`]);
  const steps = source
    ? "Press Run to answer the same here. That downloads the model, unless it is cached."
    : `Choose the same model${settings ? "" : ", prompts and settings"}, and press Run.`;
  return [
    make("h3", {}, `Comparing with another device's ${kind}`),
    factList(facts),
    make("ol", {}, ...(settings?.prompts ?? []).map((prompt) => make("li", {}, promptText(prompt)))),
    make("p", { class: "quiet" }, steps),
  ];
}

/** The visitor's own prompts and settings are hidden meanwhile, and not changed. */
function show(opened: Reference | undefined): void {
  reference = opened;
  followedLink = undefined;
  card.hidden = !opened;
  find("#own-settings", HTMLElement).hidden = opened?.settings !== undefined;
  find("div", HTMLElement, card).replaceChildren(...(opened ? contents(opened) : []));
  announce("reference-changed");
}

/** `what` and `field` are for the error. After one, what was open stays open. */
async function open(what: string, field: HTMLElement, read: () => Reference | Promise<Reference>): Promise<void> {
  errors.clear();
  try {
    const opened = await read();
    if ((opened.settings?.prompts.length ?? 0) > MAX_PROMPTS || opened.routes.length > MAX_ROUTES) {
      throw new Error(`it has more than ${MAX_PROMPTS} prompts or ${MAX_ROUTES} routes`);
    }
    if (opened.source) suggestModel(opened.source);
    show(opened);
    panel.open = false;
    focusQuietly(card);
    card.scrollIntoView({ block: "nearest" });
  } catch (cause) {
    const advice = "On the other device, run Same bits. Then save its report, or copy its whole link or digest.";
    const error = new PageError(`${what} cannot be opened: ${(cause as Error).message}`, advice, { field, cause });
    errors.show(await blameOffline(error));
  }
}

function assertSmall(bytes: number): void {
  if (bytes > MAX_BYTES) throw new Error(`it has ${size(bytes)}, and the limit is ${size(MAX_BYTES)}`);
}

function readText(text: string): Reference | Promise<Reference> {
  assertSmall(text.length);
  const trimmed = text.trim();
  if (!trimmed) throw new Error("it is empty");
  if (/^[{[]/.test(trimmed)) return readReport(trimmed);
  return hasLink(trimmed) ? readLink(trimmed) : readDigestText(trimmed);
}

/** Unlike `file.text()`, a FileReader goes by the byte order mark, so it reads the UTF-16 that Windows tools save. */
function textOf(file: File): Promise<string> {
  assertSmall(file.size);
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as string);
    reader.onerror = () => reject(reader.error);
    reader.readAsText(file);
  });
}

function openFiles([file, ...others]: File[]): void {
  if (others.length > 0) {
    const advice = "Drop one report. The page compares it with this device.";
    errors.show(new PageError(`${others.length + 1} files cannot be opened at once.`, advice, { field: chooser }));
  } else if (file) {
    void open(`The file ${file.name}`, chooser, async () => readText(await textOf(file)));
  }
}

/** Opens the link that the page's own address is, if it is one. */
export async function openLink(): Promise<void> {
  const { hash } = location;
  // The browser's Back button returns to the link, and must not end its run or wipe its verdict.
  if (!hasLink(hash) || hash === followedLink) return;
  const earlier = reference;
  await open("The link", box, () => readLink(hash));
  if (reference !== earlier) followedLink = hash;
}

find("#open-pasted", HTMLButtonElement).addEventListener("click", () => {
  void open("The pasted text", box, () => readText(box.value));
});
find("#close-reference", HTMLButtonElement).addEventListener("click", () => {
  show(undefined);
  withdrawSuggestion();
  history.replaceState(null, "", "#same-bits");
  focusQuietly(panel);
});
onFilesChosen(chooser, find("#report-file", HTMLInputElement), openFiles);
on("reports-dropped", (files) => {
  goTo("same-bits");
  openFiles(files);
});
addEventListener("hashchange", openLink);
addEventListener("online", errors.clear);
