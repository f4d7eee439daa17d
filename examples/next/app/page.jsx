"use client";

import { useEffect, useState } from "react";
// The server imports this too, which is harmless: nothing runs before `load`.
import { load } from "samebit";

export default function Page() {
  const [answer, setAnswer] = useState("");
  const [status, setStatus] = useState("Loading");

  useEffect(() => {
    const unmounted = new AbortController();
    const { signal } = unmounted;
    async function ask() {
      const engine = await load("HuggingFaceTB/SmolLM2-135M-Instruct", {
        onProgress: ({ loaded }) => setStatus(`Loading: ${Math.round(loaded / 1e6)} MB`),
        signal,
      });
      try {
        const stream = await engine.chat.completions.create(
          { messages: [{ role: "user", content: "What is the capital of France?" }], temperature: 0, stream: true },
          { signal },
        );
        let text = "";
        for await (const chunk of stream) {
          text += chunk.choices[0]?.delta.content ?? "";
          setAnswer(text);
        }
        setStatus(`Answered on the ${engine.info.route}`);
      } finally {
        await engine.dispose();
      }
    }
    ask().catch((error) => signal.aborted || setStatus(String(error)));
    return () => unmounted.abort();
  }, []);

  return (
    <>
      <p id="answer">{answer}</p>
      <p id="status" role="status">
        {status}
      </p>
    </>
  );
}
