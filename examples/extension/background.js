// A service worker cannot start workers, so it takes the entry that runs the engine in the calling thread.
import { load } from "./node_modules/samebit/pkg/dist/inline.js";

/**
 * The browser ends an idle service worker, and this with it. The next question loads the model again, from the cache.
 * @type {ReturnType<typeof load> | undefined}
 */
let loading;

chrome.runtime.onConnect.addListener((port) => {
  const closed = new AbortController();
  port.onDisconnect.addListener(() => closed.abort());
  // Each message also tells the browser that this worker is not idle.
  const send = (/** @type {object} */ message) => closed.signal.aborted || port.postMessage(message);

  port.onMessage.addListener(async (/** @type {string} */ content) => {
    try {
      loading ??= load("HuggingFaceTB/SmolLM2-135M-Instruct", {
        onProgress: ({ loaded }) => send({ status: `Loading: ${Math.round(loaded / 1e6)} MB` }),
      }).catch((error) => {
        loading = undefined;
        throw error;
      });
      const engine = await loading;
      const stream = await engine.chat.completions.create(
        { messages: [{ role: "user", content }], temperature: 0, stream: true },
        { signal: closed.signal },
      );
      for await (const chunk of stream) send({ text: chunk.choices[0]?.delta.content ?? "" });
      send({ status: `Answered on the ${engine.info.route}` });
    } catch (error) {
      send({ status: String(error) });
    }
  });
});
