// The demo's Chat view, from a sub-path of a static host.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  assertAccessible,
  assertInView,
  button,
  ended,
  field,
  fill,
  handOver,
  isFocused,
  lastTokens,
  nameModel,
  PHONE,
  SHORT,
  send,
  slowDoubleClick,
  stopAt,
  unfold,
  useDemo,
  watchRequests,
} from "./demo-page.mjs";
import { TINY, until } from "./support.mjs";

const GGUF = "tests/fixtures/models/tiny-q8_0.gguf";

const demo = useDemo({ webgpu: false });
const { chatWith } = demo;

test("by keyboard alone: a model, a message, the tokens' alternatives, and the views", async (t) => {
  const page = await demo.open(t, "");
  const { keyboard } = page;
  const tabTo = async (locator) => {
    for (let presses = 0; !(await isFocused(locator)); presses++) {
      assert.ok(presses < 40, `Tab does not reach ${locator}`);
      await keyboard.press("Tab");
    }
  };
  const chooser = page.waitForEvent("filechooser");
  const [aside, main] = await Promise.all(["aside", "main"].map((part) => page.locator(part).boundingBox()));
  assert.ok(aside.x < main.x && aside.width < main.width, "the settings are a narrow column, which Tab reaches first");
  await assertAccessible(page);
  await tabTo(page.getByRole("combobox", { name: "Model" }));
  await keyboard.press("End");
  await tabTo(button(page, "Choose files"));
  await keyboard.press("Enter");
  await (await chooser).setFiles(GGUF);
  await tabTo(field(page, "Colour by probability"));
  await keyboard.press("Space");
  for (const [name, value] of Object.entries({ ...SHORT, Message: "the cat" })) {
    await tabTo(field(page, name));
    await keyboard.type(String(value));
  }
  await keyboard.press("Enter");
  assert.equal(await ended(page), "");

  // All the tokens are one stop, before Regenerate and the message.
  for (let stops = 0; stops < 2; stops++) await keyboard.press("Shift+Tab");
  await keyboard.press("ArrowRight");
  assert.equal(await page.getByRole("listbox").getByRole("option").nth(1).getAttribute("aria-selected"), "true");
  assert.equal(await page.getByRole("tooltip").getByRole("listitem").count(), 5);
  await assertAccessible(page);
  await keyboard.press("Tab");
  assert.deepEqual([await isFocused(button(page, "Regenerate")), await page.getByRole("tooltip").count()], [true, 0]);

  await until(() => page.workers().length === 1);
  await tabTo(page.getByRole("link", { name: "Benchmark" }));
  await keyboard.press("Enter");
  await page.getByRole("heading", { name: "How fast" }).waitFor();
  assert.equal(await page.locator("[aria-current=page]").innerText(), "Benchmark");
  await until(() => page.workers().length === 0);
  await page.goBack();
  await page.getByRole("listbox").waitFor();
});

test("a token's colour and its alternatives show its probability, on hover and on a tap", async (t) => {
  const page = await chatWith(t, "/models/tiny/", { hasTouch: true });
  await send(page, "the cat");
  assert.equal(await page.getByRole("listbox").count(), 0);
  await field(page, "Colour by probability").check();
  const tokens = page.getByRole("listbox").getByRole("option").filter({ hasText: /\S/ });
  for (const [token, point] of [
    [tokens.first(), "hover"],
    [tokens.last(), "tap"],
  ]) {
    await token[point]();
    assert.equal(await token.getAttribute("aria-selected"), "true");
    const percent = Number.parseFloat(
      await page.locator("[role=tooltip] .chosen:first-child > :last-child").innerText(),
    );
    assert.equal(await token.getAttribute("class"), `p${[10, 30, 60, 90].filter((bound) => percent >= bound).length}`);
  }
});

test("the settings and the history reach the model, and reasoning is folded", async (t) => {
  const page = await chatWith(t, "/models/qwen3/");
  await watchRequests(page);
  await send(page, "one");
  assert.equal(await page.locator(".reasoning:visible").count(), 0);
  const first = (await lastTokens(page)).join("");

  await field(page, "Thinking").check();
  await fill(page, { Temperature: 0.5, Seed: 7, "Top-k": "", "Top-p": 0.9, "Min-p": 0.01, "Repeat penalty": 1.1 });
  await unfold(page, "System prompt");
  await page.getByRole("textbox", { name: "System prompt" }).fill("Be brief.");
  await send(page, "two");
  const { messages, chat_template_kwargs, logprobs, top_logprobs, stream, ...sampling } = await page.evaluate(() =>
    requests.at(-1),
  );
  assert.deepEqual(sampling, {
    context_overflow: "drop_oldest",
    temperature: 0.5,
    seed: 7,
    top_p: 0.9,
    min_p: 0.01,
    repeat_penalty: 1.1,
    max_tokens: 12,
  });
  assert.deepEqual(
    messages.map(({ content }) => content.trim()),
    ["Be brief.", "one", first.trim(), "two"],
  );
  const reasoning = page.locator(".reasoning .prose").last();
  assert.equal(await reasoning.isVisible(), false);
  await page.getByText("Reasoning", { exact: true }).last().click();
  assert.notEqual((await reasoning.innerText()).trim(), "");

  await button(page, "New chat").click();
  await send(page, "three");
  assert.deepEqual(
    [await page.evaluate(() => requests.at(-1).messages.length), await page.locator(".turn").count()],
    [2, 1],
  );
});

test("a schema holds the answer, says when it holds nothing, and comes back after the example", async (t) => {
  const page = await chatWith(t, "/models/tiny/");
  const [box, note] = [field(page, "JSON schema"), page.locator("#schema-note")];
  await unfold(page, "JSON schema");
  const object = { type: "object", properties: { type: { type: "string" }, schema: { enum: [{ any: 1 }] } } };
  for (const [schema, expected] of [
    [{ name: "string", age: "number" }, /^This schema holds nothing.*"name", "age"/],
    [{ title: "A person" }, /^This schema holds nothing/],
    [{ name: "a", strict: true, schema: object }, /wrapper.*holds nothing/],
    [{ type: "json_schema", json_schema: { name: "a", schema: object } }, /wrapper.*holds nothing/],
    [{ type: "object", propertes: {} }, /holds nothing.*"propertes"/],
    [{ type: "array", items: { anyOf: [{ properties: { a: { maxlength: 3 } } }] } }, /holds nothing.*"maxlength"/],
    [{ properties: object.properties }, /lets any string or number pass/],
    [object, /^Answers are held to this schema/],
  ]) {
    await box.fill(JSON.stringify(schema));
    assert.match(await note.innerText(), expected);
  }

  for (const undo of [() => page.keyboard.press("ControlOrMeta+z"), () => button(page, "Undo").click()]) {
    await button(page, "Insert an example").click();
    assert.match(await box.inputValue(), /population/);
    await undo();
    assert.equal(await box.inputValue(), JSON.stringify(object));
  }

  await fill(page, { "JSON schema": '\ufeff{\r\n"const": {"a": "*<i>*"}\r\n}\r\n', "Token limit": 200 });
  assert.equal(await send(page, "a hat"), "");
  assert.deepEqual(JSON.parse(await page.locator(".prose pre").innerText()), { a: "*<i>*" });
});

test("Stop keeps the answer so far, and the chat goes on", async (t) => {
  const page = await chatWith(t, "/models/tiny/");
  await fill(page, { "Token limit": "" });
  await stopAt(page, ".tokens");
  assert.equal(await send(page, "the cat"), "");
  assert.match(await page.locator(".figures").innerText(), /^[1-9]\d* tokens?.* · stopped$/);
  await fill(page, SHORT);
  await send(page, "a hat");
  assert.equal((await lastTokens(page)).length, 12);
});

test("a double click on Send, or a second Enter, stops nothing; a download can be cancelled", async (t) => {
  const page = await chatWith(t, "/stalls/");
  const loading = page.getByText(/^Loading: /);
  for (const pressTwice of [
    () => slowDoubleClick(page, button(page, "Send"), () => loading.waitFor()),
    () =>
      button(page, "Send")
        .press("Enter")
        .then(() => loading.waitFor())
        .then(() => page.keyboard.press("Enter")),
  ]) {
    await fill(page, { Message: "the cat" });
    await pressTwice();
    await fill(page, { Message: "typed meanwhile" });
    assert.equal(await loading.isVisible(), true);
    await button(page, "Cancel").click();
    assert.equal(await ended(page), "");
    assert.equal(await field(page, "Message").inputValue(), "the cat\ntyped meanwhile");
  }

  await button(page, "Send").click();
  await loading.waitFor();
  await unfold(page, "Cached models");
  await page.getByRole("button", { name: /^Delete .*stalls/ }).click();
  assert.match(await page.getByRole("alert").innerText(), /Stop its download/);
  await assertAccessible(page);
});

test("inspect tells a model's size; a cached one is chosen from its row, and a double click deletes only it", async (t) => {
  const page = await chatWith(t, "/models/bert/");
  const inspection = (text) => page.locator("#inspection", { hasText: text }).waitFor();
  await inspection("It is made for search");
  await nameModel(page, "/models/tiny/config.json.gguf");
  await field(page, "Message").focus();
  await inspection("was not found");
  const answers = [];
  for (const [name, size] of [
    ["tiny-q4_0.gguf", "[67]\\d kB"],
    ["tiny-q8_0.gguf", "\\d+ kB"],
  ]) {
    await nameModel(page, `/models/${name}`);
    await field(page, "Message").focus();
    await inspection(new RegExp(`^${size} to download. It will run here, in \\d+ [kM]B of memory`));
    await send(page, "the cat");
    await inspection(new RegExp(`^Cached, ${size}`));
    answers.push(`/models/${name}`);
  }
  assert.deepEqual(await page.locator(".assistant .model").allInnerTexts(), answers);

  await unfold(page, "Cached models");
  await button(page, "Use tiny-q4_0.gguf").click();
  await send(page, "a hat");
  assert.match(await page.locator(".assistant .model").last().innerText(), /^http.*tiny-q4_0.gguf$/);

  await slowDoubleClick(page, button(page, "Delete tiny-q4_0.gguf"), () => page.getByText("Deleted").waitFor());
  await inspection("to download");
  await page.reload();
  await unfold(page, "Cached models");
  await button(page, "Delete tiny-q8_0.gguf").waitFor();
  assert.equal(await page.locator("#stored li").count(), 1);
});

test("on a phone: the first screen is the chat, an error is in view, and a scroll opens no popup", async (t) => {
  const page = await demo.open(t, "", undefined, PHONE);
  for (const part of [
    page.getByRole("heading", { name: "Ask a model" }),
    field(page, "Message"),
    button(page, "Send"),
  ]) {
    await assertInView(part);
  }
  assert.ok((await page.locator("aside").boundingBox()).height < 640 / 3);

  await nameModel(page, "/models/tiny/");
  for (const name of ["Settings", "Route and sampling", "JSON schema"]) await unfold(page, name);
  await fill(page, { ...SHORT, "Token limit": 100, "JSON schema": '{"not": {}}' });
  await field(page, "Colour by probability").check();
  await unfold(page, "Settings");
  assert.match(await send(page, "the cat"), /Correct the schema/);
  await assertInView(page.getByRole("alert"));
  await fill(page, { "JSON schema": "" });
  await send(page, "the cat");

  const devtools = await page.context().newCDPSession(page);
  const touch = (type, ...touchPoints) => devtools.send("Input.dispatchTouchEvent", { type, touchPoints });
  const token = page.getByRole("listbox").getByRole("option").filter({ hasText: /\w/ }).first();
  for (const isOpenAtFirst of [false, true]) {
    await token.evaluate((element) => element.scrollIntoView({ block: "center" }));
    if (isOpenAtFirst) await token.tap().then(() => page.getByRole("tooltip").waitFor());
    const { x, y, width, height } = await token.boundingBox();
    const before = await page.evaluate(() => scrollY);
    await touch("touchStart", { x: x + width / 2, y: y + height / 2 });
    assert.equal(await page.getByRole("tooltip").isVisible(), isOpenAtFirst);
    for (const moved of [30, 60]) await touch("touchMove", { x: x + width / 2, y: y + moved });
    await page.waitForFunction((before) => scrollY < before, before);
    await touch("touchCancel");
    assert.equal(await page.getByRole("tooltip").isVisible(), false);
  }

  // As with the browser's largest text.
  await page.evaluate(() => document.documentElement.style.setProperty("font-size", "200%"));
  const linesOfTabs = await page.locator("nav a").evaluateAll((tabs) =>
    tabs.map((tab) => {
      const range = new Range();
      range.selectNodeContents(tab);
      return range.getClientRects().length;
    }),
  );
  assert.deepEqual(linesOfTabs, [1, 1, 1, 1]);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
});

test("a folder can be chosen, a file or a folder dropped, and a file's name stays text", async (t) => {
  const page = await chatWith(t, "/models/tiny/");
  const answer = async () => {
    await button(page, "New chat").click();
    assert.equal(await send(page, "the cat"), "");
    return lastTokens(page);
  };
  const expected = await answer();

  await page.getByRole("combobox", { name: "Model" }).selectOption("files");
  assert.match(await send(page, "the cat"), /No file has been chosen/);
  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), button(page, "Choose a folder").click()]);
  await chooser.setFiles(TINY);
  assert.deepEqual(await answer(), expected);

  await handOver(page, "drop", [{ name: "notes.pdf", type: "application/pdf", bytes: "%PDF-1.7" }]);
  await page.getByText("The page cannot use notes.pdf.").waitFor();
  assert.deepEqual(await answer(), expected, "the model stays chosen");

  const name = "<img src=x>.gguf";
  await handOver(page, "drop", [{ name, bytes: "<!doctype html><html></html>" }]);
  assert.match(await send(page, "the cat"), /Give a GGUF file/);
  assert.deepEqual([await page.getByText(`${name}: 1 file`).count(), await page.locator("img").count()], [1, 0]);

  const devtools = await page.context().newCDPSession(page);
  const data = { items: [], files: [`${process.cwd()}/${TINY}`], dragOperationsMask: 1 };
  for (const type of ["dragEnter", "dragOver", "drop"]) {
    await devtools.send("Input.dispatchDragEvent", { type, x: 600, y: 200, data });
  }
  await page.getByText(/^tiny: \d+ files/).waitFor();
  assert.deepEqual(await answer(), expected);
});
