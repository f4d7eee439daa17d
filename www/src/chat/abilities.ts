// Shows the controls for thinking and for images only with a model that has a use for them.

import { on } from "../events.js";
import { currentModel } from "../model/picker.js";
import type { Engine } from "../vendor/samebit/index.js";

/** What is not known yet counts as true. */
export const abilities = { thinks: true, sees: true };

export function showAbilities(found: Partial<typeof abilities>): void {
  for (const [name, applies] of Object.entries(Object.assign(abilities, found))) {
    for (const part of document.querySelectorAll<HTMLElement>(`[data-needs=${name}]`)) part.hidden = !applies;
  }
}

function showGuess(): void {
  showAbilities({ thinks: currentModel()?.listed?.thinks ?? true, sees: true });
}

/** A model can think if the switch changes its prompt. */
export async function findAbilities({ chat, info }: Engine): Promise<typeof abilities> {
  const render = (enable_thinking: boolean) =>
    chat.render({ messages: [{ role: "user", content: "Hi" }], chat_template_kwargs: { enable_thinking } });
  return { thinks: (await render(true)) !== (await render(false)), sees: info.inputs.includes("image") };
}

on("model-changed", showGuess);
on("inspected", ({ kind, inputs }) => {
  if (kind) showAbilities({ thinks: abilities.thinks && kind === "chat", sees: inputs.includes("image") });
});
showGuess();
