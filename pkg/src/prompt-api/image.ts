/** The Prompt API's image values. Each is read once, since a session sends its history again at every call. */

import { dataUrl } from "../images.js";

/** An element, a bitmap or a video frame has no file, so its pixels are what the browser has made of it. */
async function pixelsOf(source: ImageBitmapSource): Promise<ImageData> {
  const bitmap = await createImageBitmap(source);
  try {
    const context = new OffscreenCanvas(bitmap.width, bitmap.height).getContext("2d");
    if (!context) throw new DOMException("the image could not be drawn", "InvalidStateError");
    context.drawImage(bitmap, 0, 0);
    return context.getImageData(0, 0, bitmap.width, bitmap.height);
  } finally {
    bitmap.close();
  }
}

export async function imageUrl(value: unknown): Promise<string> {
  if (value instanceof Blob) return dataUrl(value, "image");
  if (value instanceof ArrayBuffer || ArrayBuffer.isView(value)) return dataUrl(new Blob([value as BlobPart]), "image");
  if (typeof value !== "object" || value === null || !globalThis.ImageData) {
    throw new TypeError("the value of an image must be a Blob, its bytes, or in a browser what a canvas can draw");
  }
  return dataUrl(value instanceof ImageData ? value : await pixelsOf(value as ImageBitmapSource), "image");
}
