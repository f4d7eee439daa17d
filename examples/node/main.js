import { load } from "samebit";

const engine = await load("HuggingFaceTB/SmolLM2-135M-Instruct");
const stream = await engine.chat.completions.create({
  messages: [{ role: "user", content: "What is the capital of France?" }],
  temperature: 0,
  stream: true,
});
for await (const chunk of stream) process.stdout.write(chunk.choices[0]?.delta.content ?? "");
process.stdout.write("\n");
await engine.dispose();
