// Reads and writes a page's private file system behind the package's back. Paths have no leading slash.

/// <reference lib="esnext.typedarrays" />

/** @typedef {import("playwright-core").Page} Page */

/**
 * The size of every file.
 * @param {Page} page
 * @returns {Promise<Record<string, number>>}
 */
export function storedSizes(page) {
  return page.evaluate(async () => {
    /** @type {Record<string, number>} */
    const sizes = {};
    const folders = new Map([["", await navigator.storage.getDirectory()]]);
    for (const [prefix, folder] of folders) {
      for await (const [name, handle] of folder.entries()) {
        if (handle.kind === "directory") folders.set(`${prefix}${name}/`, handle);
        else sizes[prefix + name] = (await handle.getFile()).size;
      }
    }
    return sizes;
  });
}

/**
 * @param {Page} page
 * @param {string} path
 * @param {boolean} create
 */
function parentOf(page, path, create) {
  return page.evaluateHandle(
    async ({ names, create }) => {
      let folder = await navigator.storage.getDirectory();
      for (const name of names.slice(0, -1)) folder = await folder.getDirectoryHandle(name, { create });
      return { folder, name: String(names.at(-1)) };
    },
    { names: path.split("/"), create },
  );
}

/**
 * @param {Page} page
 * @param {string} path
 * @returns {Promise<Buffer>}
 */
export async function readStored(page, path) {
  const text = await (await parentOf(page, path, false)).evaluate(async ({ folder, name }) => {
    const file = await (await folder.getFileHandle(name)).getFile();
    return new Uint8Array(await file.arrayBuffer()).toBase64();
  });
  return Buffer.from(text, "base64");
}

/**
 * @param {Page} page
 * @param {string} path
 * @param {Buffer} bytes
 */
export async function writeStored(page, path, bytes) {
  await (await parentOf(page, path, true)).evaluate(async ({ folder, name }, text) => {
    const stream = await (await folder.getFileHandle(name, { create: true })).createWritable();
    await stream.write(Uint8Array.fromBase64(text));
    await stream.close();
  }, bytes.toString("base64"));
}

/**
 * @param {Page} page
 * @param {string} path
 */
export async function removeStored(page, path) {
  await (await parentOf(page, path, false)).evaluate(({ folder, name }) => folder.removeEntry(name));
}
