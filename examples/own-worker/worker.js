// This entry runs the engine in the calling thread, and starts no worker of its own.
import { load } from "samebit/inline";

const loading = load("HuggingFaceTB/SmolLM2-135M-Instruct", {
  onProgress: ({ loaded }) => postMessage({ status: `Loading: ${Math.round(loaded / 1e6)} MB` }),
});

addEventListener("message", async (/** @type {MessageEvent<string>} */ { data: content }) => {
  try {
    const engine = await loading;
    const stream = await engine.chat.completions.create({
      messages: [{ role: "user", content }],
      temperature: 0,
      stream: true,
    });
    for await (const chunk of stream) postMessage({ text: chunk.choices[0]?.delta.content ?? "" });
    postMessage({ status: `Answered on the ${engine.info.route}` });
  } catch (error) {
    postMessage({ status: String(error) });
  }
});
