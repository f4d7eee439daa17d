// What a `js` block of the manual may use without declaring it, in a page, a worker or Node.

const REPOSITORY = /^\w[\w.-]*\/[\w.-]+(?<!\.gguf)(:\w+)?$/;
const MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";

/** Imports the block at `url`, and fails if it throws, logs an error or prints `undefined`, as a stale field would. */
export async function runBlock({ url, entry, site, scratch, wantsEngine }) {
  const samebit = await import(entry);
  const standIn = (source) => {
    if (source instanceof Blob || typeof source[0] === "object" || REPOSITORY.test(source)) return source;
    const below = String(source).includes(".gguf") ? "model.gguf" : "chat/";
    return `${globalThis.process && !/^http/.test(source) ? scratch : site}/${below}`;
  };
  // A software GPU's shaders would take longer than all the blocks together.
  const withStandIns =
    (load) =>
    (source, { route, ...options } = {}) =>
      load(standIn(source), { ...options, hub: `${site}/hub`, route: route === "gpu" ? "cpu" : route });

  Object.assign(globalThis, samebit, {
    withStandIns,
    model: MODEL,
    messages: [{ role: "user", content: "Hi" }],
    file: new File([await (await fetch(`${site}/model.gguf`)).blob()], "model.gguf"),
    picture: await (await fetch(`${site}/scratch/photo.jpg`)).blob(),
    engine: wantsEngine ? await withStandIns(samebit.load)(MODEL) : undefined,
  });
  const faults = [];
  console.error = (...values) => faults.push(values.join(" "));
  console.log = (...values) => values.includes(undefined) && faults.push("it prints undefined");
  await import(url);
  await globalThis.onmessage?.(new MessageEvent("message", { data: "Hi" }));
  if (faults.length > 0) throw new Error(faults.join("\n"));
}
