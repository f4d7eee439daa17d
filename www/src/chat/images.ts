// The images that wait to be sent with the next message.

import { find, focusQuietly, make, plainButton } from "../dom.js";
import { PageError } from "../errors.js";
import { size } from "../format.js";

const MAX_IMAGES = 8;
const MAX_IMAGE_BYTES = 20e6;

const tray = find("#attachments", HTMLElement);

let attached: Blob[] = [];

export function thumbnail(image: Blob, index: number): HTMLElement {
  const element = make("img", { src: URL.createObjectURL(image), alt: `Image ${index + 1}` });
  for (const event of ["load", "error"]) element.addEventListener(event, () => URL.revokeObjectURL(element.src));
  return element;
}

function item(image: Blob, index: number): HTMLElement {
  const remove = plainButton("Remove", () => {
    setAttached(attached.toSpliced(index, 1));
    focusQuietly(tray);
    // The message has changed, so an error about it goes.
    find("#message", HTMLElement).dispatchEvent(new Event("input"));
  });
  remove.ariaLabel = `Remove image ${index + 1}`;
  return make("span", {}, thumbnail(image, index), remove);
}

export const attachedImages = (): Blob[] => attached;

export function setAttached(images: Blob[]): void {
  attached = images;
  tray.replaceChildren(...images.map(item));
}

/** Attaches all of the files, or none. The engine judges their contents when they are sent. */
export async function attach(files: File[]): Promise<void> {
  if (attached.length + files.length > MAX_IMAGES) {
    throw new PageError(`A message can have ${MAX_IMAGES} images.`, "Attach fewer, or send these first.");
  }
  const large = files.find((file) => file.size > MAX_IMAGE_BYTES);
  if (large) {
    const message = `${large.name} has ${size(large.size)}, and an image may have ${size(MAX_IMAGE_BYTES)}.`;
    throw new PageError(message, "Save it smaller, or as a JPEG.");
  }
  // A copy stays readable after its file has been moved or changed.
  const copies = await Promise.all(
    files.map(async (file) => new Blob([await file.arrayBuffer()], { type: file.type })),
  );
  setAttached([...attached, ...copies]);
}
