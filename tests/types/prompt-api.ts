// Ours can stand wherever the browsers' types are expected. This is compiled, and never run.

import { createLanguageModel } from "samebit/prompt-api";

const Ours = createLanguageModel("a/b");
Ours satisfies typeof LanguageModel;

declare const options: LanguageModelCreateOptions;
declare const prompt: LanguageModelPrompt;
declare const promptOptions: LanguageModelPromptOptions;

const session = (await Ours.create(options)) satisfies LanguageModel;
(await Ours.availability(options)) satisfies Availability;
(await session.prompt(prompt, promptOptions)) satisfies string;
await session.prompt("Hi", { responseConstraint: /yes|no/ });
await Ours.create({ monitor: (monitor) => monitor.addEventListener("downloadprogress", ({ loaded }) => loaded) });

// @ts-expect-error A role is misspelt.
await session.prompt([{ role: "usr", content: "Hi" }]);
