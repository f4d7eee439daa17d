import { load } from "./node_modules/samebit/pkg/dist/index.js";

const answer = /** @type {HTMLElement} */ (document.querySelector("#answer"));
const status = /** @type {HTMLElement} */ (document.querySelector("#status"));

try {
  const engine = await load("HuggingFaceTB/SmolLM2-135M-Instruct", {
    onProgress: ({ loaded }) => status.replaceChildren(`Loading: ${Math.round(loaded / 1e6)} MB`),
  });
  const stream = await engine.chat.completions.create({
    messages: [{ role: "user", content: "What is the capital of France?" }],
    temperature: 0,
    stream: true,
  });
  for await (const chunk of stream) answer.append(chunk.choices[0]?.delta.content ?? "");
  status.replaceChildren(`Answered on the ${engine.info.route}`);
  await engine.dispose();
} catch (error) {
  status.replaceChildren(String(error));
}
