// The choice of model, which the views share.

import { enable, find, onFilesChosen } from "../dom.js";
import { PageError } from "../errors.js";
import { announce, on } from "../events.js";
import { count, size } from "../format.js";
import { savedSettings, saveSettings } from "../saved/settings.js";
import type { ChosenModel } from "./advice.js";
import { forgetInspection, isUnsettled, showInspection, yieldToLoad } from "./inspection.js";
import { MODELS } from "./list.js";

const select = find("#model", HTMLSelectElement);
const other = find("#other", HTMLInputElement);
const note = find("#model-note", HTMLElement);
const chooseFiles = find("#choose-files", HTMLButtonElement);
const check = find("#check-model", HTMLButtonElement);

let local: { name: string; files: File[] } | undefined;
/** A link or a report has named the model. Nothing is fetched from there, or saved, before the visitor agrees. */
let isSuggestion = false;
/** What the fields held before the suggestion. */
let ownChoice = { selected: "", typed: "" };
/** This device promises to fetch no model, so an inspection waits for a view that shows the picker. */
let isInspectionDue = false;

/** The model that the fields name, if they name one. */
export function currentModel(): ChosenModel | undefined {
  if (select.value === "files") return local && { name: local.name, source: local.files, field: chooseFiles };
  const listed = MODELS[select.selectedIndex];
  if (listed) return { name: listed.name, source: listed.source, listed, field: select };
  const name = other.value.trim();
  return name ? { name, source: name, field: other } : undefined;
}

/** The model for a job that the visitor has asked for. */
export function chosenModel(): ChosenModel {
  const model = currentModel();
  if (model) {
    accept();
    yieldToLoad();
    return model;
  }
  if (select.value === "files") {
    throw new PageError("No file has been chosen.", "Choose or drop a GGUF file or a model's folder.", {
      field: chooseFiles,
    });
  }
  throw new PageError("No model has been named.", "Type a name such as owner/repo, or a URL.", { field: other });
}

export function chooseModel(source: string): void {
  fillIn(source);
  onChoice();
}

export function suggestModel(source: string): void {
  if (source === currentModel()?.source) return;
  if (!isSuggestion) ownChoice = { selected: select.value, typed: other.value };
  fillIn(source);
  isSuggestion = true;
  update();
}

/** A model that the visitor has run or checked since stays chosen. */
export function withdrawSuggestion(): void {
  if (!isSuggestion) return;
  select.value = ownChoice.selected;
  other.value = ownChoice.typed;
  onChoice();
}

export function inspectChosen(): void {
  const model = currentModel();
  isInspectionDue = select.closest("[hidden]") !== null;
  if (model && !isSuggestion && !isInspectionDue) void showInspection(model);
}

function fillIn(source: string): void {
  const isListed = MODELS.some((model) => model.source === source);
  select.value = isListed ? source : "other";
  if (!isListed) other.value = source;
}

function accept(): void {
  isSuggestion = false;
  enable(check, false);
  check.hidden = true;
  const typed = select.value === "other" ? other.value.trim() : select.value;
  saveSettings({ model: select.value === "files" ? null : typed });
}

function describe(): string {
  if (select.value === "other") return "A Hugging Face repository, or the URL of a GGUF file or of a model's folder.";
  if (select.value !== "files") return MODELS[select.selectedIndex]?.note ?? "";
  if (!local) return "Choose or drop a GGUF file or a Hugging Face folder. A page cannot keep them across a reload.";
  const bytes = local.files.reduce((sum, file) => sum + file.size, 0);
  return `${local.name}: ${count(local.files.length, "file")}, ${size(bytes)}. Nothing is uploaded.`;
}

function update(): void {
  find("#other-field", HTMLElement).hidden = select.value !== "other";
  find("#files-field", HTMLElement).hidden = select.value !== "files";
  enable(check, isSuggestion);
  check.hidden = !isSuggestion;
  note.textContent = describe();
  forgetInspection();
  announce("model-changed");
}

function onChoice(): void {
  accept();
  update();
  inspectChosen();
}

function useFiles(files: File[], folder?: string): void {
  const [first] = files;
  local = first && { name: folder || first.webkitRelativePath.split("/")[0] || first.name, files };
  select.value = "files";
  onChoice();
  if (!first) note.prepend("No file could be read there. ");
}

select.append(
  ...MODELS.map(({ name, purpose, source }) => new Option(`${name} · ${purpose}`, source)),
  new Option("Another, by name or URL…", "other"),
  new Option("Files on this device…", "files"),
);
select.addEventListener("change", onChoice);
check.addEventListener("click", onChoice);
// Half a name is not worth a request, so a typed one is inspected only when the field is left.
other.addEventListener("input", () => {
  accept();
  update();
});
other.addEventListener("change", inspectChosen);
for (const kind of ["files", "folder"]) {
  onFilesChosen(find(`#choose-${kind}`, HTMLElement), find(`#${kind}`, HTMLInputElement), useFiles);
}
on("model-dropped", ({ files, folder }) => useFiles(files, folder));
on("others-dropped", (files) => {
  const names = files.map(({ name }) => name).join(", ");
  note.textContent = `The page cannot use ${names}. Drop a model, images or one report. ${describe()}`;
});
on("deleted", inspectChosen);
on("view-changed", () => isInspectionDue && inspectChosen());
on("job-ended", () => isUnsettled() && inspectChosen());
addEventListener("online", inspectChosen);

const saved = savedSettings().model;
if (saved === null) select.value = "files";
else if (saved) fillIn(saved);
update();
