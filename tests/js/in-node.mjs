// Sends the same requests to `serve` and to the JS API in this process, on the CPU route.

import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { load, SamebitError } from "samebit";
import { startSamebit } from "../../scripts/programs.mjs";
import { CHAT, post, scratchFolder } from "./support.mjs";

const scratch = scratchFolder();
let templates = 0;

/** An object goes to `create`, and text to `engine.fetch`. Either way, the outcome comes back as a `Response`. */
export const senderOf = (engine) => async (path, body) => {
  if (typeof body === "string") return engine.fetch(`http://samebit.invalid${path}`, { method: "POST", body });
  const { completions } = path === CHAT ? engine.chat : engine;
  try {
    return Response.json(await completions.create(body));
  } catch (error) {
    if (!(error instanceof SamebitError)) throw error;
    const { message, type, param, code, status } = error;
    return Response.json({ error: { message, type, param, code } }, { status });
  }
};

/** Each opens the model at a path, and returns a function that posts a body to a route and gives the response. */
export const OPENERS = {
  async serve(context, model, { contextLength = 2048, chatTemplate, defaults } = {}) {
    const flags = ["--route", "cpu", "--context-length", String(contextLength)];
    if (defaults) flags.push("--defaults", JSON.stringify(defaults));
    if (chatTemplate) {
      const file = join(scratch, `${templates++}.jinja`);
      await writeFile(file, chatTemplate);
      flags.push("--chat-template-file", file);
    }
    const server = await startSamebit([model, ...flags]);
    context.after(() => server.stop());
    return (path, body) => post(server.url + path, body);
  },
  async "the JS API"(context, model, options) {
    const engine = await load(model, { route: "cpu", threads: 1, contextLength: 2048, ...options });
    context.after(() => engine.dispose());
    return senderOf(engine);
  },
};
