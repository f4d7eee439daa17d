// Files or a folder, dropped anywhere on the page.

import { find } from "../dom.js";

const hint = find("#drop-hint", HTMLElement);

/** A model's files are at the top of its folder. */
async function filesIn(folder: FileSystemDirectoryEntry): Promise<File[]> {
  const [reader, files] = [folder.createReader(), [] as File[]];
  const nextBatch = () => new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
  for (let batch = await nextBatch(); batch.length > 0; batch = await nextBatch()) {
    for (const entry of batch.filter(({ isFile }) => isFile) as FileSystemFileEntry[]) {
      files.push(await new Promise((resolve, reject) => entry.file(resolve, reject)));
    }
  }
  return files;
}

/** `take` gets no files if a folder cannot be read. */
export function onDrop(take: (files: File[], folder?: string) => void): void {
  const hasFiles = (event: DragEvent) => event.dataTransfer?.types.includes("Files");
  addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    hint.hidden = false;
  });
  addEventListener("dragleave", () => {
    hint.hidden = true;
  });
  addEventListener("drop", async (event) => {
    hint.hidden = true;
    if (!event.dataTransfer || !hasFiles(event)) return;
    event.preventDefault();
    const { items, files } = event.dataTransfer;
    const folder = Array.from(items, (item) => item.webkitGetAsEntry()).find((entry) => entry?.isDirectory);
    if (folder) take(await filesIn(folder as FileSystemDirectoryEntry).catch(() => []), folder.name);
    else take([...files]);
  });
}
