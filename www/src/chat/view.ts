// The Chat view.

import { find, focusQuietly, onFilesChosen, plainButton } from "../dom.js";
import { PageError } from "../errors.js";
import { on } from "../events.js";
import { blameModel, type ChosenModel } from "../model/advice.js";
import { MODELS } from "../model/list.js";
import { chosenModel } from "../model/picker.js";
import { type Job, Runner } from "../runner.js";
import type { Question } from "../saved/chat.js";
import { followEnd, scrollToEnd } from "../scroll.js";
import { type ChatParams, SamebitError } from "../vendor/samebit/index.js";
import { goTo } from "../views.js";
import { abilities } from "./abilities.js";
import { blameChat } from "./advice.js";
import { Answer } from "./answer.js";
import { log, replaceTurns, restoreTurns, saveTurns, turns } from "./conversation.js";
import { ChatEngine } from "./engine.js";
import { attach, attachedImages, setAttached } from "./images.js";
import { messagesOf, readSettings } from "./settings.js";
import { pointAt } from "./tokens.js";
import { onEnter, Turn } from "./turn.js";

const view = find("#chat-view", HTMLElement);
const form = find("#ask", HTMLFormElement);
const message = find("#message", HTMLTextAreaElement);
const coloured = find("#coloured", HTMLInputElement);
const runner = new Runner("Chat", form, prepareMessage);
const chatEngine = new ChatEngine(runner, view);
const restored = restoreTurns(askAgain);

function cannotSee(): PageError {
  const seeing = MODELS.filter(({ sees }) => sees).map(({ name }) => name);
  return new PageError("This model reads only text.", `For images, choose ${seeing.join(" or ")}.`);
}

/** Streams the answer to the last turn. */
async function answerLast(
  answer: Answer,
  model: ChosenModel,
  settings: ChatParams,
  signal: AbortSignal,
): Promise<void> {
  const earlier = turns.map(({ record }) => record);
  const { question } = earlier.pop() ?? {};
  if (!question) return;
  const engine = await chatEngine.open(model);
  const sees = engine.info.inputs.includes("image");
  if (!sees && question.images.length > 0) throw cannotSee();
  if (!sees && earlier.some((turn) => turn.question.images.length > 0)) {
    runner.notify("images", `${model.name} reads only text, so the chat's images were left out.`);
  }
  if (settings.chat_template_kwargs?.enable_thinking && !abilities.thinks) {
    runner.notify("thinking", `${model.name} has no switch for thinking.`);
  }
  const messages = [...settings.messages, ...messagesOf(earlier, question, sees)];
  const options = { signal, onProgress: answer.showProgress };
  const stream = await engine.chat.completions.create({ ...settings, messages, stream: true }, options);
  for await (const chunk of stream) answer.add(chunk);
}

interface Asking {
  question: Question;
  /** Where the question was typed. */
  box: HTMLElement;
  /** The first of the turns that the new one replaces. */
  replacing?: Turn;
  /** Is called if no answer begins, when the chat is as it was before. */
  giveBack?: () => void;
}

function prepareTurn({ question, box, replacing, giveBack }: Asking): Job | undefined {
  if (!question.text.trim() && question.images.length === 0) return undefined;
  const settings = readSettings();
  const model = chosenModel();
  return async (signal) => {
    await restored;
    const answer = new Answer(model.name, settings.json_schema ? "json" : "markdown");
    const turn = new Turn(question, answer, askAgain);
    const index = replacing ? turns.indexOf(replacing) : turns.length;
    const replaced = replaceTurns(index, [turn]);
    if (replacing) focusQuietly(turn.element);
    // A reload during the answer must not lose a new question, nor the turns that an edit would replace.
    else void saveTurns();
    if (!view.hidden) scrollToEnd();
    try {
      await answerLast(answer, model, settings, signal);
    } catch (error) {
      if (error instanceof SamebitError && error.status >= 500) chatEngine.unload();
      throw blameModel(blameChat(error, question, box), model);
    } finally {
      answer.end();
      if (!answer.begun && turns.includes(turn)) {
        replaceTurns(index, replaced);
        giveBack?.();
      }
      await saveTurns();
    }
  };
}

function prepareMessage(): Job | undefined {
  const question = { text: message.value, images: attachedImages() };
  // A message that got no answer goes back to the box, before what has been typed since.
  const giveBack = (): void => {
    message.value = [question.text, message.value].filter(Boolean).join("\n");
    setAttached([...question.images, ...attachedImages()]);
  };
  const job = prepareTurn({ question, box: message, giveBack });
  if (!job) return undefined;
  message.value = "";
  setAttached([]);
  return job;
}

function askAgain(replacing: Turn, question: Question, editor?: HTMLElement): void {
  runner.start(() => prepareTurn({ question, box: editor ?? message, replacing }));
}

async function attachImages(files: File[]): Promise<void> {
  runner.errors.clear();
  if (abilities.sees) await attach(files).catch((error) => runner.errors.show(error));
  else runner.errors.show(cannotSee());
}

async function startNewChat(): Promise<void> {
  await restored;
  runner.stop();
  // An edit that is stopped before its answer begins puts back the turns that it replaced, and Undo needs those.
  await runner.ended;
  message.focus();
  // The second half of a double click must leave Undo in place.
  if (turns.length === 0) return runner.errors.clear();
  runner.clear();
  const cleared = replaceTurns(0, []);
  const undo = plainButton("Undo", () => {
    runner.retract("new-chat");
    replaceTurns(0, cleared);
    focusQuietly(log);
    void saveTurns();
  });
  await saveTurns();
  if (turns.length === 0) runner.notify("new-chat", "The last chat was cleared. ", undo);
}

function colour(): void {
  log.classList.toggle("coloured", coloured.checked);
  find("#legend", HTMLElement).hidden = !coloured.checked;
  pointAt(null);
}

onEnter(message, () => form.requestSubmit());
message.addEventListener("paste", (event) => {
  const files = [...(event.clipboardData?.files ?? [])];
  // An office program offers a picture of the copied text beside that text.
  const isText = event.clipboardData?.types.includes("text/rtf");
  if (files.length === 0 || isText) return;
  event.preventDefault();
  void attachImages(files);
});
onFilesChosen(find("#attach", HTMLElement), find("#image-files", HTMLInputElement), attachImages);
on("images-dropped", (files) => {
  goTo("chat");
  void attachImages(files);
});
for (const suggestion of document.querySelectorAll("#suggestions button")) {
  suggestion.addEventListener("click", () => {
    message.focus();
    runner.start(() => prepareTurn({ question: { text: suggestion.textContent, images: [] }, box: message }));
  });
}
find("#new-chat", HTMLButtonElement).addEventListener("click", startNewChat);
coloured.addEventListener("change", colour);
followEnd(view, () => runner.running);
colour();
void restored.then(() => turns.length > 0 && !view.hidden && scrollToEnd());
