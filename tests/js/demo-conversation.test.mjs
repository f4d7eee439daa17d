// The demo's conversation: images, asking again, long chats, what survives a reload, and the advice for each mistake.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  assertAccessible,
  assertErrorBeside,
  button,
  ended,
  field,
  fill,
  goTo,
  handOver,
  lastTokens,
  nameModel,
  notices,
  run,
  SHORT,
  sabotageWorkers,
  send,
  slowDoubleClick,
  unfold,
  useDemo,
  watchRequests,
} from "./demo-page.mjs";
import { pictureFile } from "./pictures.mjs";
import { scratchFolder, until } from "./support.mjs";

const demo = useDemo({ webgpu: false });
const { chatWith } = demo;

const picture = (name, type = "image/png") => ({ name, type, bytes: pictureFile(name) });
const questions = (page) => page.locator(".user").allTextContents();
const lastMessages = (page) => page.evaluate(() => requests.at(-1).messages);
const modelBox = (page) => page.getByRole("combobox", { name: "Model" });

async function chooseFiles(page, name, chosen) {
  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), button(page, name).click()]);
  await chooser.setFiles(chosen);
}

test("images are attached, pasted or dropped, reach the model, and survive a reload; bad ones lose nothing", async (t) => {
  const page = await chatWith(t, "/vision/smolvlm/");
  const attached = (number) => until(async () => (await page.locator("#attachments img").count()) === number);
  await watchRequests(page);
  await chooseFiles(page, "Add image", "tests/fixtures/pictures/circle.png");
  await attached(1);
  await handOver(page, "paste", [picture("square.jpg", "image/jpeg")]);
  await attached(2);
  await handOver(page, "drop", [{ ...picture("sun.png"), bytes: pictureFile("sun.png").subarray(0, 900) }]);
  await attached(3);
  await handOver(page, "paste", Array(6).fill(picture("circle.png")));
  assert.match(await page.getByRole("alert").innerText(), /A message can have 8 images/);
  const huge = join(scratchFolder(), "huge.png");
  writeFileSync(huge, Buffer.alloc(21e6));
  await chooseFiles(page, "Add image", huge);
  await page.getByText("huge.png has 21 MB, and an image may have 20 MB").waitFor();

  assert.match(await send(page, "the cat"), /^An image cannot be used.*cut short.*Remove it/s);
  await handOver(page, "paste", [picture("circle.png")]);
  await attached(4);
  // The fourth image's button comes under the pointer, and the second click must not press it.
  await slowDoubleClick(page, button(page, "Remove image 3"), () => attached(3));
  assert.equal(await page.locator("#attachments img").count(), 3);
  await button(page, "Remove image 3").click();
  assert.equal(await page.getByRole("alert").count(), 0);
  await assertAccessible(page);
  await button(page, "Send").click();
  assert.equal(await ended(page), "");
  const [{ content }] = await lastMessages(page);
  assert.deepEqual(
    content.map(({ image_url, text }) => text ?? image_url.url.split(",")[1]),
    [pictureFile("circle.png").toString("base64"), pictureFile("square.jpg").toString("base64"), "the cat"],
  );
  const answer = await lastTokens(page);

  await page.reload();
  await page.waitForFunction(() => [...document.images].filter((image) => image.naturalWidth > 0).length === 2);
  await fill(page, SHORT);
  await button(page, "Regenerate").click();
  assert.equal(await ended(page), "");
  assert.deepEqual(await lastTokens(page), answer);

  await nameModel(page, "/models/llama3/");
  assert.equal(await send(page, "a hat"), "");
  assert.match(await notices(page), /reads only text, so the chat's images were left out/);
  await handOver(page, "paste", [picture("circle.png")]);
  assert.match(await page.getByRole("alert").innerText(), /reads only text.*SmolVLM/s);
  assert.equal(await button(page, "Add image").count(), 0);
});

test("Regenerate and Edit replace turns, and keep them if no answer comes; New chat can be undone", async (t) => {
  const page = await chatWith(t, "/models/tiny/");
  await watchRequests(page);
  for (const text of ["one", "two"]) await send(page, text);
  const greedy = await lastTokens(page);
  await fill(page, { Temperature: 2, Seed: 1 });
  await button(page, "Regenerate").click();
  await ended(page);
  assert.notDeepEqual(await lastTokens(page), greedy);
  assert.deepEqual([await questions(page), (await lastMessages(page)).length], [["one", "two"], 3]);

  const editor = field(page, "Edited message");
  await slowDoubleClick(page, button(page, "Edit").first(), () => editor.waitFor());
  await editor.fill("word ".repeat(600));
  await editor.press("Enter");
  assert.match(await ended(page), /too long/);
  await assertErrorBeside(editor);
  assert.equal(await page.locator(".turn").count(), 2);
  await editor.fill("three");
  await button(page, "Ask again").click();
  assert.equal(await ended(page), "");
  assert.deepEqual(
    [await questions(page), await lastMessages(page)],
    [["three"], [{ role: "user", content: "three" }]],
  );

  await slowDoubleClick(page, button(page, "New chat"), () => button(page, "Undo").waitFor());
  await page.getByRole("heading", { name: "Ask a model" }).waitFor();
  assert.ok(await button(page, "Undo").isVisible());
  await button(page, "Undo").click();
  assert.deepEqual(await questions(page), ["three"]);

  await nameModel(page, "/stalls/");
  await button(page, "Edit").click();
  await editor.fill("four");
  await editor.press("Enter");
  await page.getByText(/^Loading: /).waitFor();
  await button(page, "New chat").click();
  await button(page, "Undo").click();
  await editor.press("Escape");
  assert.deepEqual(await questions(page), ["three"]);
});

test("a suggestion is sent, and leaves a typed draft alone", async (t) => {
  const page = await chatWith(t, "/models/tiny/");
  await fill(page, { Message: "my draft" });
  await button(page, "Why is the sky blue?").click();
  assert.equal(await ended(page), "");
  assert.deepEqual(await questions(page), ["Why is the sky blue?"]);
  assert.equal(await field(page, "Message").inputValue(), "my draft");
});

test("a long prompt shows its progress, old turns are dropped with a notice, and too long a message is told in words", async (t) => {
  const page = await chatWith(t, "/models/tiny/");
  await page.locator("#log").evaluate((log) => {
    globalThis.shown = new Set();
    const note = () =>
      shown.add(log.querySelector("progress:not([hidden])") && log.querySelector(".figures").textContent);
    new MutationObserver(note).observe(log, { childList: true, subtree: true });
  });
  await send(page, "7".repeat(300));
  const steps = await page.evaluate(() => [...shown].filter(Boolean));
  assert.ok(
    steps.length > 2 && steps.every((step) => /^reading the prompt: \d+ of 3\d\d tokens$/.test(step)),
    `${steps}`,
  );
  assert.deepEqual([await page.locator("#log progress:visible").count(), await notices(page)], [0, ""]);

  assert.equal(await send(page, "8".repeat(300)), "");
  assert.match(await notices(page), /context is full.*the first turn of this chat/);

  const essay = "the cat ".repeat(10_000);
  const error = await send(page, essay);
  assert.match(error, /at 20,000 words.*tokens, and the context holds 512/s);
  assert.doesNotMatch(error, /new chat/i);
  assert.deepEqual([await field(page, "Message").inputValue(), await page.locator(".turn").count()], [essay, 2]);
  await button(page, "New chat").click();
  await page.getByRole("alert").waitFor({ state: "detached" });
  const [, words] = /Shorten it to about (\d+) words/.exec(error);
  assert.equal(await send(page, essay.split(" ").slice(0, words).join(" ")), "");

  // The advice has to leave room for a system prompt, and to shorten that too if it is long.
  const wordsOf = (number) => essay.split(" ").slice(0, number).join(" ");
  await unfold(page, "System prompt");
  for (const [systemWords, named] of [
    [Math.floor(words * 0.4), 1],
    [words, 2],
  ]) {
    await fill(page, { "System prompt": wordsOf(systemWords) });
    const advised = [...(await send(page, wordsOf(words * 1.2))).matchAll(/about (\d+) words/g)].map(([, n]) => n);
    assert.equal(advised.length, named);
    await fill(page, { "System prompt": wordsOf(advised[1] ?? systemWords) });
    assert.equal(await send(page, wordsOf(advised[0])), "");
  }
});

test("the model, the chat and the system prompt survive a reload; damaged records are told and kept", async (t) => {
  const page = await chatWith(t, null);
  await nameModel(page, "/models/qwen3/");
  await unfold(page, "System prompt");
  await fill(page, { "System prompt": "Be <b>brief</b>." });
  await field(page, "Thinking").check();
  await send(page, "one");
  const before = await page.locator("#log").textContent();

  await page.reload();
  await page.locator(".turn").waitFor();
  assert.equal(await page.locator("#log").textContent(), before);
  assert.equal(await field(page, "Hub name or URL").inputValue(), "/models/qwen3/");
  await watchRequests(page);
  await fill(page, SHORT);
  await send(page, "two");
  assert.deepEqual(
    (await lastMessages(page)).map(({ content }) => content),
    ["Be <b>brief</b>.", "one", "", "two"],
  );

  const inStore = (method, ...args) =>
    page.evaluate(
      async ([method, args]) => {
        const done = (request) =>
          new Promise((resolve) => request.addEventListener("success", () => resolve(request.result)));
        const database = await done(indexedDB.open("samebit-demo/v1"));
        const store = () => database.transaction("records", "readwrite").objectStore("records");
        const result = await done(store()[method](...args));
        // A later transaction begins only when this one has been committed.
        await done(store().count());
        return result;
      },
      [method, args],
    );
  const damaged = { version: 1, turns: [{ question: "one" }] };
  await inStore("put", damaged, "chat");
  await page.evaluate(() => localStorage.setItem("samebit-demo/v1/settings", '{"version": 1, "mod'));
  await page.reload();
  for (const what of ["chat", "settings"]) await page.getByText(`The saved ${what} could not be read`).waitFor();
  assert.deepEqual(await inStore("get", "chat-damaged"), damaged);
  assert.equal(await page.evaluate(() => localStorage["samebit-demo/v1/settings-damaged"]), '{"version": 1, "mod');

  await page.evaluate(() => {
    IDBObjectStore.prototype.put = () => {
      throw new DOMException("the disk is full", "QuotaExceededError");
    };
  });
  await nameModel(page, "/models/tiny/");
  await fill(page, SHORT);
  assert.match(await send(page, "three"), /The chat will not survive a reload.*the disk is full/);
  assert.equal((await lastTokens(page)).length, 12);
});

test("each mistake gets its own advice, beside its field, which goes when the field is edited", async (t) => {
  const page = await chatWith(t, "/models/tiny/");
  const assertAdvice = async (control, expected, error) => {
    assert.match(error ?? (await send(page, "a hat")), expected);
    await assertErrorBeside(control);
  };
  await unfold(page, "JSON schema");
  for (const [schema, expected] of [
    ['{"type": ', /schema is not valid JSON.*Correct the schema/s],
    ["[]", /must be a JSON object/],
    [
      '{"type": "array", "uniqueItems": true}',
      /^The schema.*uniqueItems.* cannot be enforced\.\s+Correct the schema, or empty its box for a free answer\.$/,
    ],
    ['{"type": "text"}', /^The schema.*text.*Correct the schema/s],
  ]) {
    await fill(page, { "JSON schema": schema });
    assert.equal(await page.getByRole("alert").count(), 0);
    await assertAdvice(field(page, "JSON schema"), expected);
    assert.equal(await field(page, "Message").inputValue(), "a hat");
    assert.equal(await page.getByText("Answers are held").isVisible(), false);
  }
  await assertAccessible(page);
  await button(page, "New chat").click();
  await page.getByRole("alert").waitFor({ state: "detached" });
  assert.equal(await page.locator("#schema-note").innerText(), "This schema cannot be used as it is.");
  await fill(page, { "JSON schema": "", Seed: 2 ** 53 });
  const wrongSeed = /^Seed cannot be 9007199254740992.*a whole number from 0 to 4,294,967,295/s;
  await assertAdvice(field(page, "Seed"), wrongSeed);
  await fill(page, { Seed: "" });

  await modelBox(page).selectOption({ label: "LFM2.5 350M · for a phone" });
  await assertAdvice(modelBox(page), /^The hub refused to send LFM2.5 350M\.\s+Your network may block it/);
  await nameModel(page, "/models/bert/");
  await assertAdvice(field(page, "Hub name or URL"), /made for search, and writes no text/);
  await field(page, "Thinking").waitFor({ state: "hidden", timeout: 60_000 });
  await page.locator("#files").setInputFiles(["q4_0", "q8_0"].map((name) => `tests/fixtures/models/tiny-${name}.gguf`));
  await assertAdvice(button(page, "Choose files"), /several GGUF files.*Choose the files of one model/s);

  await goTo(page, "Same bits");
  await nameModel(page, "/models/tiny/");
  await fill(page, { Seed: 2 ** 53 });
  await assertAdvice(field(page, "Seed"), wrongSeed, await run(page));
  const prompts = page.getByRole("textbox", { name: "Prompts" });
  await fill(page, { Seed: 1, "Tokens each": 1 });
  await prompts.fill(`a hat\n${"7".repeat(600)}`);
  await assertAdvice(prompts, /^Prompt 2 has 6\d\d tokens.*Shorten that line/s, await run(page));
});

test("a model that is too large for the device is called so before it is loaded", async (t) => {
  sabotageWorkers(t, demo.host, () => Object.defineProperty(navigator, "deviceMemory", { value: 0.0625 }));
  const page = await demo.open(t, "", "/models/tiny/");
  const verdict = page.locator("#inspection", { hasText: /will (not )?run/ });
  assert.match(await verdict.innerText(), /^It will not run here\. The model needs 128 MiB/);
});

test("Thinking is offered only with a model that has it", async (t) => {
  const page = await demo.open(t, "");
  const isOffered = () => field(page, "Thinking").isVisible();
  assert.equal(await isOffered(), false);
  await modelBox(page).selectOption({ label: "Qwen3.5 0.8B · thinks" });
  await field(page, "Thinking").check();
  await fill(page, SHORT);
  for (const [model, thinks] of Object.entries({ llama3: false, tiny: true })) {
    await nameModel(page, `/models/${model}/`);
    assert.equal(await send(page, "the cat"), "");
    assert.deepEqual([await isOffered(), /no switch for thinking/.test(await notices(page))], [thinks, !thinks]);
    assert.equal(await send(page, "a hat"), "");
    assert.equal(await notices(page), "");
  }
});

test("the notice of a retry goes when the download goes on, and a page that is offline says so", async (t) => {
  const page = await demo.open(t, "", null);
  await fill(page, { ...SHORT, Message: "the cat" });
  let isFailing = true;
  t.after(() => Object.assign(demo.host, { first: undefined }));
  demo.host.first = async (_request, response, path) =>
    isFailing && path === "/stalls/model.safetensors" && Boolean(response.writeHead(503).end());
  await nameModel(page, "/stalls/");
  await button(page, "Send").click();
  await page.getByText("Trying again").waitFor();
  isFailing = false;
  await page.getByText(/^Loading: /).waitFor();
  assert.equal(await notices(page), "");
  await button(page, "Cancel").click();
  await ended(page);

  await nameModel(page, "/models/tiny/");
  await send(page, "the cat");
  // Leaving the chat unloads its model, which stays cached.
  for (const view of ["Benchmark", "Chat"]) await goTo(page, view);
  await page.context().setOffline(true);
  const error = await send(page, "a hat");
  assert.match(error, /^This page is offline/);
  assert.doesNotMatch(error, /worker|Content-Security/i);
  await goTo(page, "Benchmark");
  assert.match(await run(page), /^This page is offline/);
  assert.match(await field(page, "The results as Markdown").inputValue(), /Error:\*\* This page is offline/);
  await handOver(page, "drop", [{ name: "report.json", bytes: readFileSync("tests/fixtures/agree/version-1.json") }]);
  await page.locator("#other-device").getByText("This page is offline").waitFor({ timeout: 60_000 });
  await page.context().setOffline(false);
  await page.getByRole("alert").waitFor({ state: "detached", timeout: 60_000 });
  await goTo(page, "Chat");
  assert.equal(await send(page, "a hat"), "");
});
