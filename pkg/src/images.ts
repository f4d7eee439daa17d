/** Makes `data:` URLs of a chat's images, which is the only form that an engine or a server reads. */

import { abortError, invalid, SamebitError } from "./error.js";
import { requestBytes } from "./json.js";
import { isNode } from "./node/builtins.js";
import { type Pixels, pngOf } from "./png.js";

/** In base64, it fills a request. */
const MAX_FILE_BYTES = 48 << 20;
/** A function takes only so many arguments. */
const PIECE_BYTES = 8192;
/** In JSON: all up to an image's URL, and that URL, unless it is a `data:` URL. */
const URL_IN_JSON = /("image_url"\s*:\s*(?:\{[^{}]*?"url"\s*:\s*)?)("(?!data:)(?:[^"\\]|\\.)*")/g;

type Signal = AbortSignal | null | undefined;
type Fields = Record<string, unknown>;

/** An image that is no `data:` URL yet. */
interface Pending {
  source: Blob | Pixels | string;
  param: string;
  /** The part's `image_url`. */
  holder: Fields;
}

function isPixels(value: unknown): value is Pixels {
  return ArrayBuffer.isView((value as Pixels | null)?.data);
}

/** Node is a server, and so fetches nothing that a request names. The engine refuses such a URL there. */
function isFetched(value: unknown): value is string {
  return typeof value === "string" && !/^\s*data:/i.test(value) && value !== "" && !isNode();
}

/** Returns a copy of `body` in which each pending image has a holder of its own. */
function findPending(body: unknown): [unknown, Pending[]] {
  const pending: Pending[] = [];
  const copyPart = (part: Fields | null, param: string): unknown => {
    if (part?.type !== "image_url") return part;
    const given = part.image_url;
    const isBare = typeof given === "string" || given instanceof Blob || given instanceof URL || isPixels(given);
    const holder: Fields = isBare ? { url: given } : { ...(given as Fields) };
    const source = holder.url instanceof URL ? holder.url.href : holder.url;
    if (source instanceof Blob || isPixels(source) || isFetched(source)) pending.push({ source, param, holder });
    return { ...part, image_url: holder };
  };
  const copyMessage = (message: Fields | null, index: number): unknown => {
    if (!Array.isArray(message?.content)) return message;
    const content = message.content.map((part, place) => copyPart(part, `messages[${index}].content[${place}]`));
    return { ...message, content };
  };
  const messages = (body as Fields | null)?.messages;
  const copy = Array.isArray(messages) ? { ...(body as Fields), messages: messages.map(copyMessage) } : body;
  return [pending.length > 0 ? copy : body, pending];
}

async function download(url: string, param: string, signal: Signal): Promise<Blob> {
  try {
    const response = await fetch(url, { signal: signal ?? null });
    if (!response.ok) throw `the server answered ${response.status}`;
    return await response.blob();
  } catch (cause) {
    if (signal?.aborted) throw abortError(signal);
    const advice = "check the URL, and that its server allows this origin";
    throw invalid("invalid_request", `${param}: the image could not be fetched (${String(cause)}); ${advice}`, param);
  }
}

function fileOfPixels(pixels: Pixels, param: string): Promise<Blob> {
  const { width, height, data } = pixels;
  const isWhole = [width, height].every((side) => Number.isInteger(side) && side > 0);
  if (isWhole && data.BYTES_PER_ELEMENT === 1 && data.length === 4 * width * height) return pngOf(pixels);
  throw invalid("invalid_request", `${param}: an ImageData must have 4 bytes for each of its pixels`, param);
}

export async function dataUrl(source: Pending["source"], param: string, signal?: Signal): Promise<string> {
  const file =
    source instanceof Blob
      ? source
      : await (typeof source === "string" ? download(source, param, signal) : fileOfPixels(source, param));
  if (file.size > MAX_FILE_BYTES) {
    const message = `${param}: the image's file is larger than the limit of ${MAX_FILE_BYTES >> 20} MiB`;
    throw new SamebitError({ code: "body_too_large", message, param, status: 413 });
  }
  const unread = (cause: unknown): never => {
    throw invalid("invalid_request", `${param}: the image's file could not be read (${String(cause)})`, param);
  };
  const bytes = new Uint8Array(await file.arrayBuffer().catch(unread));
  let binary = "";
  for (let start = 0; start < bytes.length; start += PIECE_BYTES) {
    binary += Reflect.apply(String.fromCharCode, undefined, bytes.subarray(start, start + PIECE_BYTES));
  }
  // The engine goes by the file's own bytes.
  return `data:application/octet-stream;base64,${btoa(binary)}`;
}

async function resolve(pending: Pending[], signal: Signal): Promise<void> {
  const resolveOne = async ({ source, param, holder }: Pending): Promise<void> => {
    holder.url = await dataUrl(source, param, signal);
  };
  await Promise.all(pending.map(resolveOne));
}

/** A request's JSON. It is there at once unless an image has to be read, so that requests keep their order. */
export function bytesWithImages(body: unknown, signal: Signal): Uint8Array | Promise<Uint8Array> {
  const [copy, pending] = findPending(body);
  return pending.length > 0 ? resolve(pending, signal).then(() => requestBytes(copy)) : requestBytes(body);
}

/** The same for a body that is JSON already. Only its URLs are replaced, since JS would round a large seed. */
export async function withFetchedImages(bytes: Uint8Array, signal: Signal): Promise<Uint8Array> {
  const text = new TextDecoder().decode(bytes);
  if (text.search(URL_IN_JSON) < 0) return bytes;
  let pending: Pending[];
  try {
    [, pending] = findPending(JSON.parse(text));
  } catch {
    // The engine says what is wrong with it.
    return bytes;
  }
  await resolve(pending, signal);
  const replace = (whole: string, before: string, quoted: string): string => {
    const image = pending.find(({ source }) => source === JSON.parse(quoted));
    return image ? `${before}"${image.holder.url}"` : whole;
  };
  return new TextEncoder().encode(text.replace(URL_IN_JSON, replace));
}
