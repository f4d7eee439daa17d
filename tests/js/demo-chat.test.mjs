// The demo's Chat view, from a sub-path of a static host.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { launchChromium } from "../../scripts/browsers.mjs";
import {
  assertAccessible,
  button,
  ended,
  field,
  fill,
  nameModel,
  open,
  route,
  send,
  staticHost,
  stopAt,
} from "./demo-page.mjs";
import { TINY, until } from "./support.mjs";

const GGUF = "tests/fixtures/models/tiny-q8_0.gguf";
const SHORT = { Temperature: 0, "Token limit": 12 };

let host;
let browser;

before(async () => {
  [host, browser] = [await staticHost(), await launchChromium({ webgpu: false })];
});
after(async () => {
  host.close();
  await browser.close();
});

async function chatWith(t, model, options) {
  const page = await open(t, browser, host.url, options);
  await nameModel(page, model);
  await fill(page, SHORT);
  return page;
}

const lastTokens = (page) => page.locator(".turn").last().locator("[role=option]").allTextContents();
const isFocused = (locator) => locator.evaluate((element) => element === document.activeElement);

/** Keeps the body of each request that the page posts to an engine's worker. */
function watchRequests(page) {
  return page.evaluate(() => {
    const post = Worker.prototype.postMessage;
    globalThis.requests = [];
    Worker.prototype.postMessage = function (message, ...rest) {
      const body = Object.values(message)
        .flat()
        .find((value) => value instanceof Uint8Array);
      if (body) requests.push(JSON.parse(new TextDecoder().decode(body)));
      post.call(this, message, ...rest);
    };
  });
}

test("by keyboard alone: a model, a message, the tokens' alternatives, and the views", async (t) => {
  const page = await open(t, browser, host.url);
  const { keyboard } = page;
  const tabTo = async (locator) => {
    for (let presses = 0; !(await isFocused(locator)); presses++) {
      assert.ok(presses < 40, `Tab does not reach ${locator}`);
      await keyboard.press("Tab");
    }
  };
  const chooser = page.waitForEvent("filechooser");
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

  // All the tokens are one stop, just before the message.
  await keyboard.press("Shift+Tab");
  await keyboard.press("ArrowRight");
  assert.equal(await page.getByRole("listbox").getByRole("option").nth(1).getAttribute("aria-selected"), "true");
  assert.equal(await page.getByRole("tooltip").getByRole("listitem").count(), 5);
  await assertAccessible(page);
  await keyboard.press("Tab");
  assert.deepEqual([await isFocused(field(page, "Message")), await page.getByRole("tooltip").count()], [true, 0]);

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
  await page.getByText("System prompt").click();
  await page.getByRole("textbox", { name: "System prompt" }).fill("Be brief.");
  await send(page, "two");
  const { messages, chat_template_kwargs, logprobs, top_logprobs, stream, ...sampling } = await page.evaluate(() =>
    requests.at(-1),
  );
  assert.deepEqual(sampling, {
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

test("a schema holds the answer; a wrong one, or an absent GPU, is explained and loses nothing", async (t) => {
  const page = await chatWith(t, "/models/tiny/");
  await page.locator("summary", { hasText: "JSON schema" }).click();
  for (const [schema, complaint] of [
    ['{"type": ', /schema is not valid JSON.*Correct it/s],
    ["[]", /must be a JSON object/],
    ['{"not": {}}', /not.*Remove the setting or the schema keyword/s],
  ]) {
    await fill(page, { "JSON schema": schema });
    assert.match(await send(page, "a hat"), complaint);
    assert.equal(await field(page, "Message").inputValue(), "a hat");
  }
  await fill(page, { "JSON schema": '\ufeff{\r\n"const": {"a": "*<i>*"}\r\n}\r\n', "Token limit": 200 });
  assert.equal(await send(page, "a hat"), "");
  assert.deepEqual(JSON.parse(await page.locator(".prose pre").innerText()), { a: "*<i>*" });

  await route(page).selectOption("gpu");
  assert.match(await send(page, "a cat"), /Use the CPU route/);
  await assertAccessible(page);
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

test("a download can be cancelled, and a cached model deleted unless it is in use", async (t) => {
  const page = await chatWith(t, "/stalls/");
  await fill(page, { Message: "the cat" });
  await button(page, "Send").click();
  await page.getByText(/^Loading: /).waitFor();
  await fill(page, { Message: "typed meanwhile" });
  await page.getByText("Cached models").click();
  await page.getByRole("button", { name: /^Delete .*stalls/ }).click();
  assert.match(await page.getByRole("alert").innerText(), /Stop its download/);
  await assertAccessible(page);
  await button(page, "Cancel").click();
  assert.equal(await ended(page), "");
  assert.equal(await field(page, "Message").inputValue(), "the cat\ntyped meanwhile");

  await nameModel(page, "/models/tiny/");
  await send(page, "the cat");
  for (const name of [/^Delete .*stalls/, /^Delete .*tiny/]) {
    await page.getByRole("button", { name }).click();
    await page.getByRole("button", { name }).waitFor({ state: "detached" });
  }
  await page.getByText("None yet").waitFor();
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

  const name = "<img src=x>.gguf";
  const dataTransfer = await page.evaluateHandle((name) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File(["<!doctype html><html></html>"], name));
    return transfer;
  }, name);
  await page.dispatchEvent("main", "drop", { dataTransfer });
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
