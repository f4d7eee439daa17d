import { useChat } from "@ai-sdk/react";
import { useEffect, useState } from "react";
import { loadEngines, transportOf } from "./assistant.js";

const FIRST_NOTES = [
  "The spare key is under the blue flowerpot.",
  "The dentist is on Tuesday at nine.",
  "Das Fahrrad steht im Keller.",
  "母の誕生日は五月三日です。",
].join("\n\n");
const savedNotes = () => localStorage.getItem("notes") ?? FIRST_NOTES;
const paragraphs = () =>
  savedNotes()
    .split(/\n\s*\n/)
    .filter((note) => note.trim());
const dispose = (engine) => engine.dispose();

export function App() {
  const [engines, setEngines] = useState();
  const [status, setStatus] = useState("Loading");

  useEffect(() => {
    const onProgress = ({ loaded }) => setStatus(`Loading: ${Math.round(loaded / 1e6)} MB`);
    const loads = loadEngines({ onProgress });
    Promise.all(loads).then(setEngines, (error) => setStatus(String(error)));
    return () => {
      for (const loading of loads) loading.then(dispose, () => {});
    };
  }, []);

  return (
    <>
      <h1>Chat with your notes</h1>
      <label>
        Notes, a paragraph each
        <textarea
          rows={6}
          defaultValue={savedNotes()}
          onChange={({ target }) => localStorage.setItem("notes", target.value)}
        />
      </label>
      {engines ? <Chat engines={engines} /> : <p role="status">{status}</p>}
    </>
  );
}

function Chat({ engines }) {
  const [note, setNote] = useState();
  const { messages, sendMessage, status, stop, error } = useChat({
    transport: transportOf(engines, paragraphs, setNote),
  });
  const isBusy = status === "submitted" || status === "streaming";

  return (
    <>
      {messages.map(({ id, role, parts }) => (
        <p key={id} className={role}>
          {parts.map((part) => (part.type === "text" ? part.text : "")).join("")}
        </p>
      ))}
      <p role="status">{error?.message ?? (isBusy ? "Writing" : note && `From the note: ${note}`)}</p>
      <form action={(form) => void sendMessage({ text: form.get("question") })}>
        <input name="question" aria-label="Question" required />
        <button type="submit" disabled={isBusy}>
          Ask
        </button>
        <button type="button" disabled={!isBusy} onClick={stop}>
          Stop
        </button>
      </form>
    </>
  );
}
