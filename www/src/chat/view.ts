// The Chat view: the conversation, and the engine that it keeps from one message to the next.

import { find, make } from "../dom.js";
import { on } from "../events.js";
import { device, sentence } from "../format.js";
import { chosenModel } from "../model/picker.js";
import { Runner } from "../runner.js";
import { followEnd, scrollToEnd } from "../scroll.js";
import {
  type ChatMessage,
  type Engine,
  type EngineEvent,
  type LoadOptions,
  SamebitError,
} from "../vendor/samebit/index.js";
import { Answer } from "./answer.js";
import { chatRequest } from "./settings.js";
import { pointAt } from "./tokens.js";

const view = find("#chat-view", HTMLElement);
const log = find("#log", HTMLElement);
const form = find("#ask", HTMLFormElement);
const message = find("#message", HTMLTextAreaElement);
const route = find("#route", HTMLSelectElement);
const coloured = find("#coloured", HTMLInputElement);
const runner = new Runner(form, send);

let history: ChatMessage[] = [];
let engine: Engine | undefined;
/** The engine is not the one to use next, but its answer is let finish. */
let outdated = false;

function showRoute(): void {
  const status = find("#route-in-use", HTMLElement);
  status.replaceChildren("No model is loaded.");
  if (!engine) return;
  const { info } = engine;
  const badge = make("span", { class: `badge ${info.route}` }, info.route.toUpperCase());
  const inexact = info.exact ? "" : " Its results are close to the other routes', but not equal.";
  status.replaceChildren(badge, ` ${device(info)}. ${sentence(info.reason)}${inexact}`);
}

function unload(): void {
  outdated = runner.running;
  if (outdated) return;
  void engine?.dispose();
  engine = undefined;
  showRoute();
}

function onEvent({ type }: EngineEvent): void {
  if (type === "gpu_lost") runner.notify("The GPU was lost. The model is loading again, and the answer will go on.");
  if (type !== "recovered") return;
  runner.notify("");
  showRoute();
}

async function send(signal: AbortSignal): Promise<void> {
  const text = message.value;
  if (!text.trim()) return;
  const [conversation, question] = [history, { role: "user", content: text } as const];
  const [request, { source }] = [chatRequest([...conversation, question]), chosenModel()];
  const answer = new Answer(request.json_schema ? "json" : "markdown");
  const turn = make("div", { class: "turn" }, make("p", { class: "user" }, text), answer.element);
  log.append(turn);
  message.value = "";
  scrollToEnd();
  try {
    engine ??= await runner.load(source, { route: route.value as LoadOptions["route"], onEvent });
    showRoute();
    const stream = await engine.chat.completions.create({ ...request, stream: true }, { signal });
    for await (const chunk of stream) answer.add(chunk);
  } catch (error) {
    if (error instanceof SamebitError && error.status >= 500) unload();
    throw error;
  } finally {
    answer.end();
    if (answer.begun) conversation.push(question, { role: "assistant", content: answer.text });
    else {
      // A message that got no answer goes back to the box, before what has been typed since.
      turn.remove();
      message.value = message.value ? `${text}\n${message.value}` : text;
    }
  }
}

function colour(): void {
  log.classList.toggle("coloured", coloured.checked);
  find("#legend", HTMLElement).hidden = !coloured.checked;
  pointAt(null);
}

message.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!runner.running) form.requestSubmit();
});
for (const suggestion of document.querySelectorAll("#suggestions button")) {
  suggestion.addEventListener("click", () => {
    message.value = suggestion.textContent;
    message.focus();
    form.requestSubmit();
  });
}
find("#new-chat", HTMLButtonElement).addEventListener("click", () => {
  runner.stop();
  history = [];
  log.replaceChildren();
  pointAt(null);
  message.focus();
});
coloured.addEventListener("change", colour);
route.addEventListener("change", unload);
on("model-changed", unload);
on("deleting", (model) => model === engine?.info.model && unload());
on("view-changed", () => !runner.running && unload());
on("job-ended", () => (outdated || view.hidden) && unload());
followEnd(view, () => runner.running);
colour();
showRoute();
// On a phone, the conversation would start below these.
find("#sampling", HTMLDetailsElement).open = matchMedia("(min-width: 56rem)").matches;
