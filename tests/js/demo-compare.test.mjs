// Comparing devices in the demo: a report, a link or a digest from one browser is opened in another.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { launchFirefox } from "../../scripts/browsers.mjs";
import {
  assertAccessible,
  assertInView,
  button,
  CLIPBOARD,
  copied,
  digests,
  field,
  fill,
  goTo,
  handOver,
  nameModel,
  PHONE,
  run,
  saveReport,
  unfold,
  useDemo,
} from "./demo-page.mjs";
import { inFull } from "./support.mjs";

const PROMPTS = "the cat\n<b>Grüße</b> (a hat) & 100%\nit is raining";
const SAME = /^Same bits. This device agrees with the (report|link|digest) on every token/;

const demo = useDemo({ webgpu: false });
const verdict = (page) => page.getByRole("status").innerText();
const card = (page) => page.locator("#reference");

let firstRun;

/** What a first device hands on. It runs once, on a phone's screen. */
function fromFirstDevice(t) {
  firstRun ??= (async () => {
    const page = await demo.open(t, "#same-bits", "/models/tiny/", { ...PHONE, ...CLIPBOARD });
    await page.getByRole("textbox", { name: "Prompts" }).fill(PROMPTS);
    await fill(page, { "Tokens each": 16, Temperature: 0.8, Seed: 3 });
    assert.equal(await run(page), "");
    await assertInView(page.getByRole("status"));
    const [digest] = await digests(page);
    return {
      digest,
      path: await saveReport(page),
      link: await copied(page, "Copy link"),
      text: await copied(page, "Copy digest"),
    };
  })();
  return firstRun;
}

/** The report, after `change` has had the sixth token of its second answer. */
function changed(path, change) {
  const report = JSON.parse(readFileSync(path));
  const [answer] = report.routes[0].answers[1];
  change(answer[5], answer, report);
  return JSON.stringify(report);
}

function flipBit(token) {
  const float = Float32Array.of(token.logprob);
  new Uint32Array(float.buffer)[0] ^= 1;
  [token.logprob] = float;
}

/** Waits until what `act` hands over has been opened, and returns the error if it was not. */
async function opened(page, act) {
  if (await card(page).isVisible()) await button(page, "Stop comparing").click();
  await act();
  await card(page).or(page.getByRole("alert")).filter({ visible: true }).waitFor();
  return (await page.getByRole("alert").allInnerTexts()).join();
}

const drop = (page, bytes) => opened(page, () => handOver(page, "drop", [{ name: "report.json", bytes }]));

function paste(page, text) {
  return opened(page, async () => {
    if (!(await field(page, "Its link or digest").isVisible())) await unfold(page, "Compare with another device");
    await fill(page, { "Its link or digest": text });
    await button(page, "Open").click();
  });
}

test("on a phone, the verdict is in view; the report opens in Firefox and says same, or where a bit was changed", async (t) => {
  const { path } = await fromFirstDevice(t);
  const firefox = await launchFirefox();
  t.after(() => firefox.close());
  const page = await firefox.newPage();
  page.setDefaultTimeout(300_000);
  await page.goto(`${demo.host.url}#same-bits`);
  const verdictOn = async (file) => {
    await (await page.$("#report-file")).uploadFile(file);
    await page.waitForSelector("#reference:not([hidden]) ~ form #verdict:empty");
    // The software adapter would take long, and demo-measuring.test.mjs compares a GPU.
    await page.waitForSelector("#compare .gpu-choice p:not(:empty), #compare .gpu-choice :checked");
    await page.$eval("#compare .gpu-choice input", (box) => box.checked && box.click());
    await page.locator("#compare [type=submit]").click();
    const shown = await page.waitForSelector("#verdict:is(.agreed, .differed), .error");
    return shown.evaluate((element) => element.textContent);
  };
  assert.match(await verdictOn(path), SAME);

  const flipped = path.replace(".json", "-flipped.json");
  writeFileSync(flipped, changed(path, flipBit));
  assert.match(
    await verdictOn(flipped),
    /differs from the report.*prompt 2, token 6: its logprob has the bits \w{8} here/,
  );
});

test("a link fetches nothing until Run is pressed, says same, and names the prompt that differs", async (t) => {
  const { link, digest } = await fromFirstDevice(t);
  demo.host.fetched.length = 0;
  const page = await demo.open(t, new URL(link).hash);
  await card(page).waitFor();
  assert.deepEqual(await card(page).getByRole("listitem").allInnerTexts(), PROMPTS.split("\n"));
  assert.match(
    await card(page).innerText(),
    new RegExp(`/models/tiny/.*16 tokens each, temperature 0.8, seed 3.*${digest}`, "s"),
  );
  await assertAccessible(page);
  assert.deepEqual(
    demo.host.fetched.filter((path) => /^\/(models|hub)|workers/.test(path)),
    [],
  );
  assert.equal(await page.evaluate(() => localStorage.length), 0);
  assert.equal(await run(page), "");
  assert.match(await verdict(page), SAME);
  await goTo(page, "Chat");
  await page.goBack();
  await card(page).waitFor();
  assert.match(await verdict(page), SAME);

  assert.equal(await paste(page, link.replace("raining", "snowing")), "");
  await run(page);
  assert.match(await verdict(page), /differs from the link.*at prompt 3: the digest is/);
  await nameModel(page, "/models/tiny-q4_0.gguf");
  await run(page);
  assert.match(await verdict(page), /The link is of another model/);

  await button(page, "Stop comparing").click();
  assert.deepEqual(await digests(page), []);
  await paste(page, link);
  assert.equal(await field(page, "Hub name or URL").inputValue(), "/models/tiny/");
  await button(page, "Stop comparing").click();
  assert.equal(await field(page, "Hub name or URL").inputValue(), "/models/tiny-q4_0.gguf");
});

test("a dropped report opens however it was saved, and each kind of difference is placed", async (t) => {
  const { path } = await fromFirstDevice(t);
  const page = await demo.open(t, "#chat", null);
  const reordered = Object.fromEntries(Object.entries(JSON.parse(readFileSync(path))).reverse());
  const resaved = `\ufeff${JSON.stringify(reordered, null, 2).replaceAll("\n", "\r\n")}\r\n`;
  const otherToken = (token) => Object.assign(token, { id: token.id + 1, text: "<i>" });
  for (const [bytes, expected] of [
    [resaved, SAME],
    [changed(path, otherToken), /prompt 2, token 6: it is .* and "<i>" there/],
    ...inFull(
      [Buffer.from(resaved, "utf16le"), SAME],
      [changed(path, (token) => flipBit(token.top[2])), /prompt 2, token 6: its alternative 3 differs/],
      [changed(path, (_, answer) => answer.splice(5)), /prompt 2, token 6: the answer has ended there/],
    ),
  ]) {
    assert.equal(await drop(page, bytes), "");
    assert.equal(await run(page), "");
    assert.match(await verdict(page), expected);
  }
  assert.equal(await page.locator("#streams .card:nth-child(2) .stream > .unequal:nth-child(6)").count(), 1);

  // This one has no source, two repeats and two alternatives, as `samebit agree` saves them. The model stays chosen.
  await nameModel(page, "/models/tiny-mixed.gguf");
  assert.equal(await drop(page, readFileSync("tests/fixtures/agree/version-1.json")), "");
  assert.match(await card(page).innerText(), /tiny-mixed.gguf.*Choose the same model/s);
  await run(page);
  assert.match(await verdict(page), SAME);
});

test("a pasted digest brings its settings, with or without its link; a bare one takes the page's", async (t) => {
  const { text, digest } = await fromFirstDevice(t);
  const page = await demo.open(t, "#same-bits", null);
  const withoutLink = text.replace(/\nLink: .*/, "");
  assert.notEqual(withoutLink, text);
  for (const pasted of [`\ufeff${withoutLink.replaceAll("\n", "\r\n")}\r\n`, ...inFull(text)]) {
    assert.equal(await paste(page, pasted), "");
    await run(page);
    assert.match(await verdict(page), SAME);
  }

  assert.equal(await paste(page, ` ${digest.toUpperCase()} `), "");
  await page.getByRole("textbox", { name: "Prompts" }).fill(PROMPTS);
  for (const [Seed, expected] of [
    [3, SAME],
    [4, /differs from the digest.*Check that the model and the settings are the same/],
  ]) {
    await fill(page, { "Tokens each": 16, Temperature: 0.8, Seed });
    await run(page);
    assert.match(await verdict(page), expected);
  }
});

test("a bad report, link or digest is refused with its cause, and changes nothing", async (t) => {
  const { path, link, text } = await fromFirstDevice(t);
  const page = await demo.open(t, new URL(link).hash.slice(0, -40), "/models/tiny-q4_0.gguf");
  assert.match(await page.getByRole("alert").innerText(), /^The link cannot be opened: it is cut short/);
  await page.getByRole("textbox", { name: "Prompts" }).fill("my own");
  const withReport = (change) => changed(path, (_token, _answer, report) => change(report));
  for (const [pasted, cause] of [
    ["", /it is empty/],
    ["1234-5678", /it has no digest/],
    [text.replace(/\nPrompt: it is.*/s, ""), /it has 2 of its 3 prompts/],
    [link.replace("v=1", "v=2"), /format version is 2/],
    [link.replace("max_tokens%22%3A16", "max_tokens%22%3A-1"), /settings or its digest are missing or wrong/],
    [readFileSync(path, "utf8").slice(0, 500), /cut short, or is not JSON/],
    ['{"model_type": "llama"}', /no report of samebit's/],
    [withReport((report) => Object.assign(report, { version: 2, routes: [] })), /format version 2/],
    [withReport((report) => report.routes.splice(0, 1, { ...report.routes[0], answers: [] })), /answers are missing/],
  ]) {
    assert.match(await paste(page, pasted), cause);
  }
  await page.evaluate(() => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(33e6)], "large.json"));
    dispatchEvent(new DragEvent("drop", { dataTransfer }));
  });
  await page.getByText("large.json cannot be opened: it has 33 MB, and the limit is 32 MB").waitFor();
  await handOver(page, "drop", Array(2).fill({ name: "report.json", bytes: readFileSync(path) }));
  assert.match(await page.getByRole("alert").innerText(), /^2 files cannot be opened at once/);
  assert.equal(await field(page, "Hub name or URL").inputValue(), "/models/tiny-q4_0.gguf");
  assert.equal(await page.getByRole("textbox", { name: "Prompts" }).inputValue(), "my own");
});
