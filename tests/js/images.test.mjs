// Images through the package, the server and the command line. tests/native holds the towers to Transformers.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { cache, inspect, load } from "../../pkg/dist/index.js";
import { run, SAMEBIT } from "../../scripts/programs.mjs";
import { serve } from "../../scripts/site.mjs";
import { Host } from "./faulty-server.mjs";
import { flipped } from "./model-files.mjs";
import { askAbout, askAboutFile, dataUrl, pictureFile, visionFiles, visionModel } from "./pictures.mjs";
import { assertSameOnEveryRoute, generated, loadIn, replyOf, serveModel, useChromium } from "./routes.mjs";
import { ask, CHAT, inFull, post, refusalOf, scratchFolder, until } from "./support.mjs";

const SMOLVLM = visionModel("smolvlm");
const SCENE = "scene-203x91.png";
const chromium = useChromium();

async function open(context, source, options) {
  const engine = await load(source, { threads: 1, ...options });
  context.after(() => engine.dispose());
  return engine;
}

const choicesOf = async (engine, body) => (await engine.chat.completions.create(body)).choices;
const expectedFor = async (context, body, name = "smolvlm") =>
  choicesOf(await open(context, visionModel(name).path), body);

for (const name of ["smolvlm", ...inFull("gemma4", "lfm2-vl")]) {
  test(`${name} has the same bits on all four routes, from JPEG, PNG and WebP`, async (context) => {
    const requests = ["stop.jpg", SCENE, "open.webp"].map((file) => [CHAT, askAboutFile(file)]);
    const answers = await assertSameOnEveryRoute(await chromium.openPage(context), visionModel(name), requests);
    assert.equal(new Set(answers.map(JSON.stringify)).size, 3);
  });
}

test("every kind of file gives the server's bits in wasm, with threads too", async (context) => {
  const { url } = await serveModel(context, SMOLVLM);
  const engine = await open(context, SMOLVLM.path, { threads: 2 });
  for (const { name, file } of JSON.parse(readFileSync("tests/fixtures/image-files.json"))) {
    const body = askAbout(`data:;base64,${file}`, "auto", name, { max_tokens: 2 });
    assert.deepEqual(await choicesOf(engine, body), (await replyOf(post(url + CHAT, body))).choices, name);
  }
});

test("a page takes a Blob, ImageData and URLs, and fetches the decoder only at its first image", async (context) => {
  const expected = await expectedFor(context, askAboutFile(SCENE));
  const closed = await serve([async (_request, response) => Boolean(response.end(pictureFile(SCENE)))]);
  context.after(closed.close);
  const hasDecoder = () => chromium.fetched.some((path) => path.endsWith("images.wasm"));
  chromium.fetched.length = 0;
  const engine = await loadIn(await chromium.openPage(context), SMOLVLM);
  await engine.evaluate((engine, body) => engine.chat.completions.create(body), ask("the cat"));
  assert.equal(hasDecoder(), false);

  const inEveryForm = async (engine, [body, url, foreignUrl]) => {
    const blob = await (await fetch(url)).blob();
    const canvas = new OffscreenCanvas(203, 91).getContext("2d");
    canvas.drawImage(await createImageBitmap(blob), 0, 0);
    const showing = (source) => {
      const [image, text] = body.messages[0].content;
      const content = [{ ...image, image_url: { url: source, detail: "low" } }, text];
      return { ...body, messages: [{ role: "user", content }] };
    };
    const sources = [blob, canvas.getImageData(0, 0, 203, 91), url, URL.createObjectURL(blob)];
    const count = await engine.chat.count(showing(blob));
    const replies = await Promise.all(sources.map((source) => engine.chat.completions.create(showing(source))));
    const fetched = await engine.fetch("/v1/chat/completions", { method: "POST", body: JSON.stringify(showing(url)) });
    const refusal = await engine.chat.completions
      .create(showing(foreignUrl))
      .catch((error) => [error.code, error.message]);
    return { count, replies: [...replies, await fetched.json()], refusal, stats: await engine.stats() };
  };
  const found = await engine.evaluate(inEveryForm, [
    askAbout(""),
    `/fixtures/pictures/${SCENE}`,
    `${closed.url}/a.png`,
  ]);
  assert.deepEqual(
    found.replies.map((reply) => [reply.choices, reply.usage.prompt_tokens]),
    Array(5).fill([expected, found.count]),
  );
  // The pixels are another file than the other four.
  assert.equal(found.stats.encodedImages, 2);
  assert.equal(found.refusal[0], "invalid_request");
  assert.match(found.refusal[1], /content\[0\].*allows this origin/);
  assert.ok(hasDecoder());
});

test("neither the server nor Node fetches a URL, and bad files get the same errors from both", async (context) => {
  let fetches = 0;
  const site = await serve([async () => void fetches++]);
  context.after(site.close);
  const { url } = await serveModel(context, SMOLVLM);
  const engine = await open(context, SMOLVLM.path);
  const cut = (name) => dataUrl(pictureFile(name).subarray(0, 900));
  for (const [source, code, cause] of [
    [`${site.url}/a.png`, "unsupported_parameter", /a server never does/],
    [cut("stop.jpg"), "invalid_request", /JPEG file is cut short/],
    [cut("chart.png"), "invalid_request", /PNG file is cut short/],
    ["data:image/png;base64,", "invalid_request", /empty/],
    [dataUrl(pictureFile("scene.avif")), "unsupported_parameter", /AVIF/],
  ]) {
    const error = await refusalOf(await post(url + CHAT, askAbout(source)));
    assert.equal(error.code, code);
    assert.match(error.message, cause);
    await assert.rejects(choicesOf(engine, askAbout(source)), { code, message: error.message, param: error.param });
  }
  assert.equal(fetches, 0);
  await assert.rejects(choicesOf(engine, askAbout({ width: 2, height: 2, data: new Uint8Array(4) })), /4 bytes/);
  const textModel = await open(context, generated("tiny").path);
  await assert.rejects(choicesOf(textModel, askAbout(new Blob())), {
    code: "unsupported_parameter",
    message: /no images/,
  });

  // Bytes after a file's end make it as long as a large photo.
  const padded = (mebibytes) => askAbout(dataUrl(Buffer.concat([pictureFile(SCENE)], mebibytes << 20)));
  const expected = await choicesOf(engine, askAboutFile(SCENE));
  assert.deepEqual((await replyOf(post(url + CHAT, padded(14)))).choices, expected);
  assert.equal((await refusalOf(await post(url + CHAT, padded(49)), 413)).code, "body_too_large");
  assert.equal((await refusalOf(await post(url + CHAT, ask("a".repeat(17 << 20))), 413)).code, "body_too_large");
});

test("a repository's mmproj is fetched at the first image, through a cut, and is then cached with its model", async (context) => {
  process.env.XDG_CACHE_HOME = scratchFolder();
  const body = askAboutFile(SCENE);
  const expected = await expectedFor(context, body, "smolvlm-gguf");
  const host = await Host.start(context);
  const files = visionFiles("smolvlm-gguf");
  host.publish("a/b", files);
  const options = { hub: host.hub, onEvent() {} };
  const eager = { ...options, inputs: ["image"] };
  const engine = await open(context, "a/b", options);
  await choicesOf(engine, ask("the cat"));
  assert.deepEqual([engine.info.inputs, host.requestsFor("mmproj.gguf")], [["text", "image"], []]);
  const { downloadBytes, cachedBytes } = await inspect("a/b", eager);
  assert.equal(downloadBytes - cachedBytes, files["mmproj.gguf"].length);

  // A tower that arrives damaged costs neither the engine nor the cache its model.
  host.fault = ({ name }) => name === "mmproj.gguf" && { bytes: flipped(files[name], 100_000) };
  await assert.rejects(choicesOf(engine, body), { code: "read_failed", message: /vision tower.*SHA-256/ });
  assert.ok(await cache.has("a/b", options));
  host.fault = () => undefined;
  const cut = host.cutAt(100_000);
  assert.deepEqual(await choicesOf(engine, body), expected);
  assert.ok(cut.reached);
  await engine.dispose();

  host.take();
  assert.deepEqual(await choicesOf(await open(context, "a/b", eager), body), expected);
  assert.deepEqual([host.take(), (await cache.list()).length], [[], 1]);
});

test("text goes on while a tower's download stalls, and an abort ends that download", async (context) => {
  const host = await Host.start(context);
  host.publish("a/b", visionFiles("smolvlm-gguf"));
  const engine = await open(context, "a/b", { hub: host.hub, cache: false });
  await engine.chat.count(askAboutFile(SCENE));
  const stall = host.stallAt(100_000);
  const reports = [];
  const stop = new AbortController();
  const waiting = engine.chat.completions.create(askAboutFile(SCENE), {
    signal: stop.signal,
    onProgress: (progress) => reports.push(progress),
  });
  await until(() => stall.reached && reports.some(({ tower }) => tower?.loaded > 0));
  await choicesOf(engine, ask("the cat"));
  stop.abort();
  await assert.rejects(waiting, { code: "aborted" });
  await choicesOf(engine, ask("the hat"));
  // The first download is still stalled, so this takes a new one.
  assert.deepEqual(
    await choicesOf(engine, askAboutFile(SCENE)),
    await expectedFor(context, askAboutFile(SCENE), "smolvlm-gguf"),
  );
  stall.resume();
});

test("cache.download keeps a folder's tower too, and an entry without it gains it", async (context) => {
  const host = await Host.start(context);
  const source = host.put("model", visionFiles("smolvlm"));
  const body = askAboutFile(SCENE);
  const expected = await expectedFor(context, body);
  const fillers = [
    () => cache.download(source, { inputs: ["image"] }),
    () => cache.download(source).then(async () => choicesOf(await open(context, source), body)),
  ];
  for (const fill of fillers) {
    process.env.XDG_CACHE_HOME = scratchFolder();
    await fill();
    assert.equal(host.take().filter(({ name }) => name === "model.safetensors").length, 1);
    assert.deepEqual(await choicesOf(await open(context, source), body), expected);
    assert.deepEqual(host.take(), []);
  }
});

test("a page finds the mmproj among chosen files, or takes it as an option", async (context) => {
  const body = askAboutFile(SCENE);
  const expected = await expectedFor(context, body, "lfm2-vl-gguf");
  const page = await chromium.openPage(context);
  const bothWays = async ([folder, body]) => {
    const { load } = await import("/samebit/index.js");
    const fileOf = async (name) => new File([await (await fetch(folder + name)).blob()], name);
    const files = [await fileOf("mmproj.gguf"), await fileOf("model.gguf")];
    const engines = [await load(files), await load(`${folder}model.gguf`, { mmproj: `${folder}mmproj.gguf` })];
    return Promise.all(engines.map(async (engine) => (await engine.chat.completions.create(body)).choices));
  };
  assert.deepEqual(await page.evaluate(bothWays, [visionModel("lfm2-vl-gguf").source, body]), [expected, expected]);
});

test("the Prompt API takes an image as a Blob, bytes or a canvas, where it is expected", async (context) => {
  const expected = await expectedFor(context, askAboutFile(SCENE, "auto", "the cat", { ignore_eos: false }));
  const page = await chromium.openPage(context);
  const inEveryForm = async ([source, textSource, url]) => {
    const { createLanguageModel } = await import("/samebit/prompt-api.js");
    const seeing = { expectedInputs: [{ type: "image" }], temperature: 0 };
    const LanguageModel = createLanguageModel(source, { route: "cpu", defaults: { max_tokens: 8 } });
    const TextModel = createLanguageModel(textSource, { route: "cpu" });
    const blob = await (await fetch(url)).blob();
    const canvas = new OffscreenCanvas(203, 91);
    canvas.getContext("2d").drawImage(await createImageBitmap(blob), 0, 0);
    const showing = (value) => [
      {
        role: "user",
        content: [
          { type: "image", value },
          { type: "text", value: "the cat" },
        ],
      },
    ];
    const unexpecting = await LanguageModel.create();
    const answers = [];
    for (const value of [blob, await blob.arrayBuffer(), canvas]) {
      answers.push(await (await LanguageModel.create(seeing)).prompt(showing(value)));
    }
    const refusals = [unexpecting.prompt(showing(blob)), TextModel.create(seeing)];
    return {
      answers,
      refusals: await Promise.all(refusals.map((refusal) => refusal.catch((error) => error.name))),
      availability: [await LanguageModel.availability(seeing), await TextModel.availability(seeing)],
    };
  };
  assert.deepEqual(await page.evaluate(inEveryForm, [SMOLVLM.source, "/models/tiny/", `/fixtures/pictures/${SCENE}`]), {
    answers: Array(3).fill(expected[0].message.content),
    refusals: ["NotSupportedError", "NotSupportedError"],
    availability: ["available", "unavailable"],
  });
});

test("samebit run shows an image", async (context) => {
  const flags = [
    "--image",
    `tests/fixtures/pictures/${SCENE}`,
    "--detail",
    "low",
    "-p",
    "the cat",
    "--temperature",
    "0",
  ];
  const { stdout, stderr } = await run(SAMEBIT, [
    "run",
    SMOLVLM.path,
    "--route",
    "cpu",
    "-n",
    "8",
    "--ignore-eos",
    ...flags,
  ]);
  assert.equal(stdout, `${(await expectedFor(context, askAboutFile(SCENE)))[0].message.content}\n`, stderr);
});
