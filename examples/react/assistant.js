import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { cosineSimilarity, DirectChatTransport, embedMany, ToolLoopAgent } from "ai";
import { load } from "samebit";

/** @param {import("samebit").Engine} engine */
const providerOf = ({ fetch }) =>
  createOpenAICompatible({ name: "samebit", baseURL: "http://samebit.invalid/v1", fetch });

/**
 * Loads both models. With `shared`, every mount, hot reload and tab gets the same two engines.
 * @param {import("samebit").LoadOptions} options
 */
export function loadEngines(options) {
  const defaults = { context_overflow: "drop_oldest", max_tokens: 200, temperature: 0 };
  return [
    load("HuggingFaceTB/SmolLM2-135M-Instruct", { ...options, shared: true, defaults }),
    load("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", {
      signal: options.signal,
      shared: true,
      defaults: { truncate: true },
    }),
  ];
}

/**
 * A transport for `useChat` that answers from the note which is nearest to the question, in whichever language.
 * @param {import("samebit").Engine[]} engines
 * @param {() => string[]} getNotes
 * @param {(note: string) => void} onNote
 */
export function transportOf([writer, embedder], getNotes, onNote) {
  const agent = new ToolLoopAgent({
    model: providerOf(writer)("local"),
    async prepareStep({ messages }) {
      const notes = getNotes();
      if (notes.length === 0) return {};
      const question = messages.at(-1).content[0].text;
      const model = providerOf(embedder).embeddingModel("local");
      const [asked, ...vectors] = (await embedMany({ model, values: [question, ...notes] })).embeddings;
      const scores = vectors.map((vector) => cosineSimilarity(asked, vector));
      const note = notes[scores.indexOf(Math.max(...scores))];
      onNote(note);
      // The note goes beside the question, so that the chat's start stays cached.
      return { messages: messages.with(-1, { role: "user", content: `My note: ${note}\n\n${question}` }) };
    },
  });
  return new DirectChatTransport({ agent, onError: String });
}
