// Files or a folder, dropped anywhere on the page: a model, images for the chat, or a report to compare with.

import { find } from "./dom.js";
import { announce } from "./events.js";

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

/** No model consists of text files alone, and a saved report or digest is one. */
const isReport = ({ name }: File): boolean => /\.(json|txt)$/i.test(name);
const isImage = ({ type }: File): boolean => type.startsWith("image/");
/** A browser knows the type of a PDF or a video, and knows none for a model's weights. */
const isOfOtherType = ({ type }: File): boolean => type !== "" && type !== "application/octet-stream";

function handOver(files: File[]): void {
  if (files.length === 0) return;
  if (files.every(isReport)) announce("reports-dropped", files);
  else if (files.every(isImage)) announce("images-dropped", files);
  else if (files.every(isOfOtherType)) announce("others-dropped", files);
  else announce("model-dropped", { files });
}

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
  if (!folder) return handOver([...files]);
  // The picker says so if it gets no files.
  const inFolder = await filesIn(folder as FileSystemDirectoryEntry).catch(() => []);
  announce("model-dropped", { files: inFolder, folder: folder.name });
});
