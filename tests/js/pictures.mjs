// The vision models and the pictures that they are shown.

import { readdirSync, readFileSync } from "node:fs";
import { ask } from "./support.mjs";

export const visionModel = (name) => ({ path: `tests/fixtures/vision/${name}`, source: `/fixtures/vision/${name}/` });
export const pictureFile = (name) => readFileSync(`tests/fixtures/pictures/${name}`);
export const dataUrl = (bytes) => `data:image/jpeg;base64,${bytes.toString("base64")}`;

export function visionFiles(name) {
  const { path } = visionModel(name);
  return Object.fromEntries(readdirSync(path).map((file) => [file, readFileSync(`${path}/${file}`)]));
}

/** A short greedy request about one image. `url` is what the part has as its URL. */
export function askAbout(url, detail = "low", text = "the cat", more = {}) {
  const content = [
    { type: "image_url", image_url: { url, detail } },
    { type: "text", text },
  ];
  return ask(text, { messages: [{ role: "user", content }], prompt: undefined, ...more });
}

export const askAboutFile = (name, ...rest) => askAbout(dataUrl(pictureFile(name)), ...rest);
