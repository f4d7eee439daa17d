/** A model's files on disk. */

import { SamebitError } from "../error.js";
import type { Files } from "../protocol.js";
import { fs, paths } from "./builtins.js";

const GGUF_PART = /-\d{5}-of-\d{5}\.gguf$/i;
const STANDS_FOR_FOLDER = /^(adapter_)?(config\.json|model\.safetensors(\.index\.json)?)$/;

/** What the engine uses of a `Blob`. Node's own `openAsBlob` wraps sizes at 4 GiB. */
export class DiskFile {
  readonly #path: string;
  readonly #start: number;
  readonly size: number;

  constructor(path: string, size: number, start = 0) {
    [this.#path, this.size, this.#start] = [path, size, start];
  }

  slice(start: number, end: number): DiskFile {
    return new DiskFile(this.#path, Math.max(0, Math.min(end, this.size) - start), this.#start + start);
  }

  async arrayBuffer(): Promise<ArrayBuffer> {
    const [file, bytes] = [await fs().open(this.#path), new Uint8Array(this.size)];
    try {
      for (let at = 0; at < this.size; ) {
        const { bytesRead } = await file.read(bytes, at, this.size - at, this.#start + at);
        if (bytesRead === 0) throw new Error(`${this.#path} has become shorter`);
        at += bytesRead;
      }
      return bytes.buffer;
    } finally {
      await file.close();
    }
  }
}

async function namesAt(path: string): Promise<[folder: string, names: string[]]> {
  const [folder, name] = [paths().dirname(path), paths().basename(path)];
  if ((await fs().stat(path)).isDirectory()) {
    const names = await fs().readdir(path);
    // An embedding model keeps its pooling and its dense layers one folder down.
    return [path, [...names, ...names.flatMap((name) => [`${name}/config.json`, `${name}/model.safetensors`])]];
  }
  if (STANDS_FOR_FOLDER.test(name)) return namesAt(folder);
  if (!GGUF_PART.test(name)) return [folder, [name]];
  const isPart = (other: string): boolean => other.replace(GGUF_PART, "/") === name.replace(GGUF_PART, "/");
  return [folder, (await fs().readdir(folder)).filter(isPart)];
}

/** A GGUF file with its other parts, or the files of a folder. */
export async function filesAt(path: string): Promise<Files> {
  const [folder, candidates] = await namesAt(path).catch((cause: NodeJS.ErrnoException) => {
    throw cause.code === "ENOENT" || cause.code === "ENOTDIR"
      ? new SamebitError({ code: "model_not_found", message: `there is no file or folder ${path}`, status: 404 })
      : new SamebitError({ code: "read_failed", message: `${path} cannot be read (${cause.message})`, status: 502 });
  });
  const files: Files = { folder: paths().join(folder, "/"), names: [], blobs: [] };
  for (const name of candidates) {
    const location = files.folder + name;
    const found = await fs()
      .stat(location)
      .catch(() => undefined);
    if (!found?.isFile()) continue;
    files.names.push(name);
    files.blobs.push(new DiskFile(location, found.size) as unknown as Blob);
  }
  return files;
}
