// The towers against llama.cpp, the real SmolVLM in Chromium, and what large images cost. `make test-full` runs this.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  COMPILED_LLAMA_CPP,
  ORACLES,
  run,
  startLlamaServer,
  VISION_MODEL,
  visionGguf,
  wideGemma4,
} from "../../scripts/programs.mjs";
import { askAbout, askAboutFile, dataUrl, visionModel } from "../js/pictures.mjs";
import { downloaded, loadIn, replyOf, serveModel, useChromium } from "../js/routes.mjs";
import { biasOf, CHAT, post, postSlowly, refusalOf, scratchFolder } from "../js/support.mjs";

const SMOLVLM = downloaded(VISION_MODEL);
const chromium = useChromium();

// llama.cpp resizes in its own way, so each picture has a size that needs none.
for (const [name, file, args] of [
  ["gemma4", "scene-384x384.png", ["--image-min-tokens", "64", "--image-max-tokens", "70"]],
  ["lfm2-vl", "scene-256x256.png", []],
]) {
  test(`llama.cpp loads ${name}'s twin with its mmproj, and agrees`, async (context) => {
    const twin = name === "gemma4" ? { path: await wideGemma4() } : visionModel(`${name}-gguf`);
    const own = await serveModel(context, twin);
    const peer = await startLlamaServer(`${twin.path}/model.gguf`, {
      // The oracles' build is older, and norms Gemma 4's rows after their projection.
      folder: COMPILED_LLAMA_CPP,
      args: ["--mmproj", `${twin.path}/mmproj.gguf`, ...args],
    });
    context.after(() => peer.stop());
    // Random weights spell broken UTF-8, which llama-server cannot send. So both are steered to one token.
    const logit_bias = await biasOf(visionModel(name).path, { t: 100 });
    const deltas = [];
    for (const text of ["the cat", "it is raining", "in the north", "sat on it", "and the hat"]) {
      const body = askAboutFile(file, "low", text, { top_logprobs: 1, logit_bias });
      const replies = [await replyOf(post(own.url + CHAT, body)), await replyOf(post(peer.url + CHAT, body))];
      assert.equal(replies[0].usage.prompt_tokens, replies[1].usage.prompt_tokens);
      const [ours, theirs] = replies.map((reply) =>
        reply.choices[0].logprobs.content.map((entry) => entry.top_logprobs[0]),
      );
      for (const [at, best] of ours.entries()) {
        if (best.id === theirs[at].id) deltas.push(Math.abs(best.logprob - theirs[at].logprob));
      }
    }
    const mean = deltas.reduce((sum, delta) => sum + delta, 0) / deltas.length;
    context.diagnostic(`mean |Δlogp| ${mean.toFixed(4)} over ${deltas.length} positions`);
    // llama.cpp rounds activations to BF16 for these weights.
    assert.ok(mean <= 0.03 && deltas.length >= 36);
  });
}

test("the real SmolVLM reads a picture in Chromium, with the server's bits", async (context) => {
  const body = askAboutFile("stop.jpg", "low", "What does the text say?", { ignore_eos: false });
  const { choices } = await replyOf(post((await serveModel(context, SMOLVLM)).url + CHAT, body));
  assert.match(choices[0].message.content, /stop/i);
  const engine = await loadIn(await chromium.openPage(context), SMOLVLM);
  assert.deepEqual(
    (await engine.evaluate((engine, body) => engine.chat.completions.create(body), body)).choices,
    choices,
  );
});

test("the real SmolVLM reads the same word from GGUF with an mmproj, here and in llama.cpp", async (context) => {
  const { model, mmproj } = await visionGguf();
  const own = await serveModel(context, { path: model }, "--mmproj", mmproj);
  const peer = await startLlamaServer(model, { args: ["--mmproj", mmproj] });
  context.after(() => peer.stop());
  const body = askAboutFile("stop.jpg", "low", "What does the text say?", { ignore_eos: false });
  for (const { url } of [own, peer]) {
    assert.match((await postSlowly(url + CHAT, body)).choices[0].message.content, /stop/i);
  }
});

const MAKE_LARGE_FILES = `
import sys
from PIL import Image
noise = Image.merge("RGB", [Image.effect_noise((1008, 756), 60) for _ in range(3)]).resize((4032, 3024))
exif = Image.Exif()
exif[274] = 6
noise.save(sys.argv[1] + "/photo.jpg", quality=95, progressive=True, subsampling=0, exif=exif)
Image.new("1", (50000, 50000)).save(sys.argv[1] + "/huge.png")`;

test("a 12-megapixel photo takes under 300 MB, and a 50,000 by 50,000 PNG is refused within 200", async (context) => {
  const folder = scratchFolder();
  assert.equal((await run(join(ORACLES, "python"), ["-c", MAKE_LARGE_FILES, folder])).stderr, "");
  const { url, pid } = await serveModel(context, SMOLVLM, "--inputs", "image");
  const megabytes = (field) =>
    new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1] / 1000;
  const loaded = megabytes("VmRSS");
  const send = (name) => post(url + CHAT, askAbout(dataUrl(readFileSync(join(folder, name))), "auto"));

  const start = performance.now();
  assert.match((await refusalOf(await send("huge.png"))).message, /50000 by 50000/);
  const refused = megabytes("VmHWM") - loaded;
  context.diagnostic(`refused in ${Math.round(performance.now() - start)} ms and ${refused.toFixed(0)} MB`);
  await replyOf(send("photo.jpg"));
  const answered = megabytes("VmHWM") - loaded;
  context.diagnostic(`the photo took ${answered.toFixed(0)} MB`);
  assert.ok(refused < 200 && answered < 300);
});
