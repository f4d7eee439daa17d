// Runs the samebit binary and llama.cpp's server.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { rename } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { MODELS, ROOT, serve } from "./site.mjs";

/** @typedef {{ url: string, pid: number, stop(signal?: NodeJS.Signals): Promise<number | null> }} Server */

export const SAMEBIT = process.env.SAMEBIT_BIN ?? join(ROOT, "target/debug/samebit");
// What a test downloads must neither reach the user's cache, nor be found by the next run.
const HF_HOME = mkdtempSync(join(tmpdir(), "samebit-"));
process.once("exit", () => rmSync(HF_HOME, { recursive: true, force: true }));
const ENVIRONMENT = { ...process.env, HF_HOME, HF_HUB_CACHE: "" };
/** Enough for a large model to load on a software adapter. */
const START_MS = 900_000;
export const REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
export const VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct";
export const ORACLES = join(ROOT, ".tools/oracles/bin");
/** As bench/setup.sh leaves it. */
export const COMPILED_LLAMA_CPP = join(ROOT, ".tools/llama.cpp");

/**
 * @param {string} program
 * @param {string[]} args
 * @param {string} input
 * @param {NodeJS.ProcessEnv} env
 * @returns {Promise<{ status: number | null, stdout: string, stderr: string }>}
 */
export async function run(program, args, input = "", env = {}) {
  const child = spawn(program, args, { cwd: ROOT, env: { ...ENVIRONMENT, ...env } });
  // A program may exit without reading its input.
  child.stdin.on("error", () => {}).end(input);
  const [stdout, stderr, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  return { status, stdout, stderr };
}

/** @returns {Promise<string>} */
export async function freePort() {
  const { url, close } = await serve([]);
  close();
  return new URL(url).port;
}

/**
 * Starts a server, and waits until `address` finds it ready.
 * @param {string} program
 * @param {string[]} args
 * @param {(output: string) => Promise<string | undefined>} address
 * @param {NodeJS.ProcessEnv} env
 * @returns {Promise<Server>}
 */
async function start(program, args, address, env = {}) {
  const child = spawn(program, args, { cwd: ROOT, env: { ...ENVIRONMENT, ...env }, stdio: ["ignore", "pipe", "pipe"] });
  const [exited, kill] = [once(child, "exit"), () => child.kill("SIGKILL")];
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (data) => {
      output = (output + data).slice(-4000);
    });
  }
  /** @type {Server["stop"]} */
  const stop = async (signal = "SIGKILL") => {
    child.kill(signal);
    return (await exited)[0];
  };
  process.once("exit", kill);
  child.once("exit", () => process.off("exit", kill));
  const deadline = Date.now() + START_MS;
  while (child.pid && child.exitCode === null && child.signalCode === null) {
    const url = await address(output);
    if (url) return { url, pid: child.pid, stop };
    if (Date.now() > deadline) {
      await stop();
      throw new Error(`${program} ${args.join(" ")} was not ready after ${START_MS / 1000} s:\n${output}`);
    }
    await sleep(20);
  }
  await exited;
  throw new Error(`${program} ${args.join(" ")} ended:\n${output}`);
}

/**
 * @param {string[]} args
 * @param {NodeJS.ProcessEnv} env
 * @returns {Promise<Server>}
 */
export function startSamebit(args, env = {}) {
  const address = async (/** @type {string} */ output) => /listening on (\S+)\n/.exec(output)?.[1];
  return start(SAMEBIT, ["serve", "--port", "0", ...args], address, env);
}

/**
 * @param {string} model
 * @param {{ vulkan?: boolean, port?: string, args?: string[], folder?: string }} options `folder` has the program
 * @returns {Promise<Server>}
 */
export async function startLlamaServer(model, { vulkan = false, port, args = [], folder = ORACLES } = {}) {
  const url = `http://127.0.0.1:${port ?? (await freePort())}`;
  const device = vulkan ? ["-ngl", "99", "--device", "Vulkan0"] : ["-ngl", "0", "--device", "none"];
  const all = ["-m", model, "--port", new URL(url).port, "-c", "1024", "-np", "1", "--no-warmup", ...device, ...args];
  const ready = () =>
    fetch(`${url}/health`, { signal: AbortSignal.timeout(10_000) }).then(
      (response) => (response.ok ? url : undefined),
      () => undefined,
    );
  // Unless a software adapter is named, llama.cpp passes over it.
  return start(join(folder, "llama-server"), all, ready, vulkan ? { GGML_VK_VISIBLE_DEVICES: "0" } : {});
}

/**
 * A model file that is made on first use, as a rule by one of scripts/fixtures.
 * @param {string} name
 * @param {(path: string) => string[] | Promise<string[]>} command
 * @param {string} program one of the oracles, or a whole path
 * @returns {Promise<string>}
 */
async function made(name, command, program = "python") {
  const path = join(MODELS, name);
  if (!existsSync(path)) {
    // Two test files may ask for the same model at once.
    const partial = `${path}.${process.pid}.partial`;
    const { status, stderr } = await run(resolve(ORACLES, program), await command(partial));
    if (status !== 0) throw new Error(stderr);
    await rename(partial, path);
  }
  return path;
}

/**
 * @param {string} format
 * @returns {Promise<string>}
 */
export function realGguf(format) {
  const command = (/** @type {string} */ path) => [
    "scripts/fixtures/to_gguf.py",
    join(MODELS, REAL_MODEL),
    path,
    format,
  ];
  return made(`SmolLM2-135M-Instruct-${format}.gguf`, command);
}

/** @returns {Promise<string>} */
export function wideVocabularyGguf() {
  return made("gemma-3-270m-Q4_K_M.gguf", (path) => ["scripts/fixtures/gemma3_for_tests.py", path]);
}

/**
 * The real model as llama-quantize writes it.
 * @param {string} kind such as Q4_K_M
 * @returns {Promise<string>}
 */
export function realQuantised(kind) {
  const command = async (/** @type {string} */ path) => [await realGguf("F16"), path, kind];
  // Its Q4_0 is not realGguf's, which has every matrix in that format.
  return made(`SmolLM2-135M-Instruct-llama-quantize-${kind}.gguf`, command, "llama-quantize");
}

/**
 * The real SmolVLM's text model and its tower, both in Q8_0. It needs `scripts/setup.sh vision_model oracles`.
 * @returns {Promise<{ model: string, mmproj: string }>}
 */
export async function visionGguf() {
  /** @type {(half: string) => (path: string) => string[]} */
  const convert = (half) => (path) => ["scripts/fixtures/smolvlm_to_gguf.py", join(MODELS, VISION_MODEL), path, half];
  const quantise = async (/** @type {string} */ path) => [
    await made("SmolVLM-BF16.gguf", convert("text")),
    path,
    "Q8_0",
  ];
  return {
    model: await made("SmolVLM-Q8_0.gguf", quantise, "llama-quantize"),
    mmproj: await made("mmproj-SmolVLM-Q8_0.gguf", convert("mmproj")),
  };
}

/**
 * A folder with a generated model.gguf and mmproj.gguf.
 * @returns {Promise<string>}
 */
export function wideGemma4() {
  return made("wide-gemma4", (path) => ["scripts/fixtures/wide_gemma4.py", path]);
}

/**
 * Random weights in a real model's shape. It needs `scripts/setup.sh test_models oracles`.
 * @param {"qwen3-0.6b" | "gemma4-e2b" | "wide-head"} name the last is a tiny model with 262,147 tokens
 * @returns {Promise<string>}
 */
export function fullSizeGguf(name) {
  return made(`random-${name}.gguf`, (path) => ["scripts/fixtures/full_size.py", name, path]);
}

/**
 * One of `samebit bench --synthetic`'s shapes, in Q4_0.
 * @param {string} preset
 * @returns {Promise<string>}
 */
export function syntheticGguf(preset) {
  return made(`synthetic-${preset}.gguf`, (path) => ["bench", "--synthetic", preset, "--write-gguf", path], SAMEBIT);
}

/**
 * A rank-16 adapter for the real model, with PEFT's answers in its answers.json.
 * @returns {Promise<string>}
 */
export function trainedAdapter() {
  return made("pirate", (path) => ["scripts/fixtures/train_adapter.py", path, join(MODELS, REAL_MODEL)]);
}
