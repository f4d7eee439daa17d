// The choice of model, which all three views share.

import { find } from "../dom.js";
import { FieldError } from "../errors.js";
import { announce } from "../events.js";
import { count, size } from "../format.js";
import { onDrop } from "./drop.js";
import { MODELS } from "./list.js";

const select = find("#model", HTMLSelectElement);
const other = find("#other", HTMLInputElement);
const note = find("#model-note", HTMLElement);
const chooseFiles = find("#choose-files", HTMLButtonElement);

let local: { name: string; files: File[] } | undefined;

export function chosenModel(): { name: string; source: string | File[] } {
  if (select.value === "files") {
    if (local) return { name: local.name, source: local.files };
    throw new FieldError("No file has been chosen.", "Choose or drop a GGUF file or a model's folder.", chooseFiles);
  }
  const name = select.value === "other" ? other.value.trim() : select.value;
  if (name) return { name, source: name };
  throw new FieldError("No model has been named.", "Type a name such as owner/repo, or a URL.", other);
}

function describe(): string {
  if (select.value === "other") return "A Hugging Face repository, or the URL of a GGUF file or of a model's folder.";
  if (select.value !== "files") return MODELS[select.selectedIndex]?.note ?? "";
  if (!local) return "A GGUF file or a Hugging Face folder. You can also drop it anywhere on this page.";
  const bytes = local.files.reduce((sum, file) => sum + file.size, 0);
  return `${local.name}: ${count(local.files.length, "file")}, ${size(bytes)}. Nothing is uploaded.`;
}

function update(): void {
  find("#other-field", HTMLElement).hidden = select.value !== "other";
  find("#files-field", HTMLElement).hidden = select.value !== "files";
  note.textContent = describe();
  announce("model-changed");
}

function useFiles(files: File[], folder?: string): void {
  const [first] = files;
  local = first && { name: folder || first.webkitRelativePath.split("/")[0] || first.name, files };
  select.value = "files";
  update();
  if (!first) note.prepend("No file could be read there. ");
}

select.append(
  ...MODELS.map(({ name, source, bytes }) => new Option(`${name} · ${size(bytes)}`, source)),
  new Option("Another, by name or URL…", "other"),
  new Option("Files on this device…", "files"),
);
select.addEventListener("change", update);
other.addEventListener("input", update);
for (const kind of ["files", "folder"]) {
  const input = find(`#${kind}`, HTMLInputElement);
  find(`#choose-${kind}`, HTMLButtonElement).addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    useFiles([...(input.files ?? [])]);
    // Else the same choice would not count as a change next time.
    input.value = "";
  });
}
onDrop(useFiles);
update();
