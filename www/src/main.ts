import { type ChatMessage, type Engine, type LoadOptions, load, type Progress, SamebitError } from "samebit";

function element<T extends Element>(selector: string, kind: new () => T): T {
  const found = document.querySelector(selector);
  if (!(found instanceof kind)) throw new Error(`the page has no ${selector}`);
  return found;
}

const model = element("#model", HTMLInputElement);
const route = element("#route", HTMLSelectElement);
const temperature = element("#temperature", HTMLInputElement);
const message = element("#message", HTMLInputElement);
const send = element("#send", HTMLButtonElement);
const stop = element("#stop", HTMLButtonElement);
const bar = element("#progress", HTMLProgressElement);
const status = element("#status", HTMLElement);
const failure = element("#error", HTMLElement);
const chat = element("#chat", HTMLElement);
const hub = element("meta[name=hub]", HTMLMetaElement).content;

const history: ChatMessage[] = [];
let engine: Engine | undefined;
let turn: AbortController | undefined;

function showProgress({ phase, loaded, total }: Progress): void {
  const megabytes = (bytes: number): string => (bytes / 1e6).toFixed(0);
  bar.hidden = false;
  if (phase === "weights") bar.value = loaded / total;
  else bar.removeAttribute("value");
  status.textContent = {
    header: "Reading the model's header…",
    prepare: "Preparing the device…",
    weights: `Downloading: ${megabytes(loaded)} of ${megabytes(total)} MB`,
  }[phase];
}

function showRoute(rate?: number): void {
  bar.hidden = true;
  const speed = rate ? ` ${rate.toFixed(1)} tokens a second.` : "";
  status.textContent = engine
    ? `Running on the ${engine.info.route.toUpperCase()} (${engine.info.device}): ${engine.info.reason}.${speed}`
    : "The model loads with your next message.";
}

function addBubble(role: "user" | "assistant", text: string): HTMLElement {
  return chat.appendChild(Object.assign(document.createElement("p"), { className: role, textContent: text }));
}

function unload(): void {
  void engine?.dispose();
  engine = undefined;
  showRoute();
}

async function answer(messages: ChatMessage[], bubble: HTMLElement, signal: AbortSignal): Promise<void> {
  const options = { route: route.value as LoadOptions["route"], hub, onProgress: showProgress, signal };
  engine ??= await load(model.value, options);
  showRoute();
  const request = { messages, temperature: temperature.valueAsNumber, stream: true } as const;
  for await (const chunk of await engine.chat.completions.create(request, { signal })) {
    bubble.textContent += chunk.choices[0]?.delta.content ?? "";
    if (chunk.timings) showRoute(chunk.timings.predicted_per_second);
    message.scrollIntoView({ block: "nearest" });
  }
}

function setTurn(controller: AbortController | undefined): void {
  turn = controller;
  for (const control of [send, model, route]) control.disabled = turn !== undefined;
  stop.disabled = turn === undefined;
}

element("#ask", HTMLFormElement).addEventListener("submit", async (event) => {
  event.preventDefault();
  const [text, controller] = [message.value, new AbortController()];
  const bubbles = [addBubble("user", text), addBubble("assistant", "")] as const;
  const question: ChatMessage = { role: "user", content: text };
  message.value = "";
  failure.hidden = true;
  setTurn(controller);
  try {
    await answer([...history, question], bubbles[1], controller.signal);
  } catch (error) {
    if (error instanceof SamebitError && error.status >= 500) unload();
    showRoute();
    failure.textContent = error instanceof Error ? error.message : String(error);
    failure.hidden = controller.signal.aborted;
  }
  if (bubbles[1].textContent) {
    history.push(question, { role: "assistant", content: bubbles[1].textContent });
  } else {
    // A message that got no answer goes back to the box.
    for (const bubble of bubbles) bubble.remove();
    message.value ||= text;
  }
  setTurn(undefined);
  message.focus();
});

stop.addEventListener("click", () => turn?.abort());
model.addEventListener("change", unload);
route.addEventListener("change", unload);
