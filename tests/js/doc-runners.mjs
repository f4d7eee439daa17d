// Runs the manual's scripts and commands, with tiny models and a local site in place of whatever they name.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { cp, mkdir, readdir, readFile, symlink, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { after, before } from "node:test";
import { pathToFileURL } from "node:url";
import { launchChromium } from "../../scripts/browsers.mjs";
import { run, SAMEBIT, startSamebit } from "../../scripts/programs.mjs";
import { files, ROOT, serve, TEST_SITE } from "../../scripts/site.mjs";
import { scratchFolder } from "./support.mjs";

const FIXTURES = join(ROOT, "tests/fixtures/models");
const PACKAGE = JSON.parse(readFileSync(join(ROOT, "package.json")));
const MAKEFILE = readFileSync(join(ROOT, "Makefile"), "utf8");
const SPECIFIER = /(?<=\b(?:from |import\(|import )")[^"]+/g;
const NEEDS_NODE = /"(ai|@ai-sdk\/.*|@langchain\/.*|node:.*)"|\bprocess\.|\/\/.*\bNode\b/;
const SHORT_AGREEMENT = { "--repeat": 2, "--max-tokens": 2 };

const scratch = scratchFolder();
let site;
let browser;
let tab;
let server;
let blocks = 0;

/** The tiny model, but with room for tools in a prompt, and unable to think: its random weights would never stop. */
async function writeChatModel(folder) {
  await cp(join(FIXTURES, "tiny"), folder, { recursive: true });
  await cp(join(ROOT, "tests/js/tool-template.jinja"), join(folder, "chat_template.jinja"));
  const rewrite = async (name, from, to) =>
    writeFile(join(folder, name), (await readFile(join(folder, name), "utf8")).replaceAll(from, to));
  await rewrite("tokenizer.json", "think>", "blink>");
  await rewrite("config.json", '"max_position_embeddings": 512', '"max_position_embeddings": 2048');
}

/** Answers any path that ends in a file of `folder`. */
async function sendByEnding(folder, request, response, path) {
  const names = path.split("/");
  for (const at of names.keys()) if (await files("", folder)(request, response, names.slice(at).join("/"))) return true;
  return false;
}

/** Every repository and URL has a model, and every folder has the package. */
async function anything(request, response, path) {
  const encoder = path.includes("cross-encoder") ? "bert-reranker" : "bert";
  const writer = path.includes("VLM") ? join(FIXTURES, "../vision/smolvlm") : join(scratch, "chat");
  const folder = /minilm|embed/i.test(path) ? join(FIXTURES, encoder) : writer;
  if (path.startsWith("/hub/api/")) {
    const quantised = ["Q8_0", "Q4_0", "Q4_K_M"].map((format) => `model-${format}.gguf`);
    const names = [...(await readdir(folder, { recursive: true })), ...quantised];
    return Boolean(response.end(JSON.stringify({ siblings: names.map((rfilename) => ({ rfilename })) })));
  }
  if (path.endsWith(".gguf")) return files("", scratch)(request, response, "model.gguf");
  return (
    (await sendByEnding(folder, request, response, path)) ||
    sendByEnding(join(ROOT, "pkg/dist"), request, response, path)
  );
}

export function useRunners() {
  before(async () => {
    await writeChatModel(join(scratch, "chat"));
    await cp(join(FIXTURES, "tiny-q8_0.gguf"), join(scratch, "model.gguf"));
    await cp(join(FIXTURES, "../pictures/stop.jpg"), join(scratch, "photo.jpg"));
    await writeFile(join(scratch, "text.txt"), "the cat sat on a hat. ".repeat(300));
    await mkdir(join(scratch, "node_modules/samebit/pkg"), { recursive: true });
    await symlink(join(ROOT, "pkg/dist"), join(scratch, "node_modules/samebit/pkg/dist"));
    await mkdir(join(scratch, "public"));
    site = await serve([files("/checkout/", ROOT), files("/scratch/", scratch), TEST_SITE[0], anything]);
    [server, browser] = await Promise.all([startSamebit([join(scratch, "chat")]), launchChromium({ webgpu: false })]);
    tab = await browser.newPage();
  });
  after(() => Promise.all([browser?.close(), server?.stop(), site?.close()]));
}

/** Leaves no address but this test's own. `servers` are those that the block has started, by their documented ports. */
const localised = (code, servers = {}) =>
  code.replace(/(?:https?:\/\/)?(?:localhost|127\.0\.0\.1):(\d+)|https?:\/\/[\w.:-]+/g, (_, port) =>
    port ? (servers[port] ?? server).url : site.url,
  );

const environment = () => ({ HF_ENDPOINT: `${site.url}/hub`, HF_TOKEN: "", HF_HUB_OFFLINE: "" });

export async function runScript(code) {
  const inNode = NEEDS_NODE.test(code);
  const locate = (specifier) => {
    const url = import.meta.resolve(specifier.replace(/^.*samebit\/pkg\/dist\//, "../../pkg/dist/"));
    return inNode ? url : `/checkout/${relative(ROOT, new URL(url).pathname)}`;
  };
  const name = `block-${++blocks}.mjs`;
  const source = localised(code)
    .replace(SPECIFIER, locate)
    .replace(/\b(\w+\.)?(load|inspect|createLanguageModel)(?=\()/g, "withStandIns($&)");
  await writeFile(join(scratch, name), source);
  const settings = {
    url: inNode ? pathToFileURL(join(scratch, name)).href : `/scratch/${name}`,
    entry: locate("samebit"),
    site: site.url,
    scratch,
    wantsEngine: /\bengine\b/.test(code) && !/\b(const|let) engine\b/.test(code),
  };
  const globals = inNode ? locate("./doc-globals.mjs") : site.url + locate("./doc-globals.mjs");
  const start = `(await import("${globals}")).runBlock(${JSON.stringify(settings)})`;

  if (inNode) {
    const args = ["--input-type=module", "--eval", `process.chdir(${JSON.stringify(scratch)}); await ${start}`];
    const { status, stderr } = await run(process.execPath, args, "", { ...environment(), XDG_CACHE_HOME: scratch });
    return assert.equal(status, 0, stderr);
  }
  await tab.goto(site.url);
  if (!code.includes("samebit/inline")) {
    await tab.evaluate(`(async () => ${start})()`);
    return assert.deepEqual(await tab.pageErrors({ filter: "since-navigation" }), []);
  }
  const report = `const send = postMessage; postMessage = () => {}; ${start}.then(() => send(""), (error) => send(error.stack))`;
  await writeFile(join(scratch, `worker-${name}`), report);
  const inWorker = (url) =>
    new Promise((resolve) => {
      const worker = new Worker(url, { type: "module" });
      worker.onmessage = ({ data }) => resolve(data);
      worker.onerror = ({ message }) => resolve(message ?? "the worker did not start");
    });
  assert.equal(await tab.evaluate(inWorker, `/scratch/worker-${name}`), "");
}

/** Returns what it printed. A chat gets one turn. */
async function shell(line) {
  const env = { ...environment(), PATH: `${dirname(SAMEBIT)}:${process.env.PATH}`, SCRATCH: scratch };
  const { status, stdout, stderr } = await run(
    "bash",
    ["-euo", "pipefail", "-c", `cd "$SCRATCH"; ${line}`],
    "Hi\n",
    env,
  );
  assert.equal(status, 0, `${line}\n${stdout}${stderr}`);
  return stdout;
}

const wordsOf = async (line) => (await shell(`printf '%s\\0' ${line}`)).split("\0").slice(0, -1);

async function serveInBackground(line, servers) {
  const [, port = "8080"] = /--port (\d+)/.exec(line) ?? [];
  const [, , ...args] = await wordsOf(line.replace(/--(port|host) \S+/g, ""));
  await servers[port]?.stop();
  servers[port] = await startSamebit(args, environment());
}

/** Supplies the reports that it reads, and asks for few tokens. */
async function agreeBriefly(line) {
  const flags = Object.entries(SHORT_AGREEMENT).flatMap((flag) => (line.includes(flag[0]) ? [] : flag));
  for (const [, report] of line.matchAll(/=(\S+\.json)/g))
    if (!existsSync(join(scratch, report)))
      await agreeBriefly(`samebit agree --model chat --route a=cpu --json ${report}`);
  await shell(`${line} ${flags.join(" ")}`);
}

async function assertTargets(line) {
  for (const target of (await wordsOf(line)).slice(1).filter((word) => !word.includes("=")))
    assert.match(MAKEFILE, new RegExp(`^${target}:`, "m"), `make has no target ${target}`);
}

function assertKnownPackages(line) {
  for (const name of line.split(/ +/).slice(2))
    assert.ok(/^-|:|\.tgz$|^[A-Z./]/.test(name) || name === PACKAGE.name || name in PACKAGE.devDependencies, name);
}

/** The first pattern that matches a line decides what is done with it. */
const COMMANDS = [
  [/^samebit serve /, serveInBackground],
  // These take minutes, so only their arguments are checked: `--help` comes after them.
  [/^samebit (report|agree .*--kernels|bench .*--synthetic)/, (line) => shell(`${line} --help`)],
  [/^samebit agree (?!--selftest)/, agreeBriefly],
  [/^(samebit|cp|mkdir) /, shell],
  [/^curl /, (line) => shell(line.replace("curl", "curl --fail --silent --show-error --noproxy '*'"))],
  [/^make /, assertTargets],
  // The tests of the examples and of installing from git run these.
  [/^npm install /, assertKnownPackages],
  [/^(npm pack|cargo install|git clone|cd)\b/, () => {}],
];

export const isCommand = (line) => COMMANDS.some(([pattern]) => pattern.test(line));

export async function runCommands(code) {
  const servers = {};
  const lines = code
    .replace(/\\\n/g, "")
    .split(/\n| && /)
    .map((line) => line.replace(/(^|\s)#.*/, "").trim());
  try {
    for (const line of lines.filter(Boolean)) {
      const [, action] = COMMANDS.find(([pattern]) => pattern.test(line)) ?? assert.fail(`no rule runs: ${line}`);
      const named = line
        .replace(/\bMODEL\b/g, join(scratch, "chat"))
        .replace(/(?<= )[\w./-]+\.gguf\b/g, join(scratch, "model.gguf"));
      await action(localised(named, servers), servers);
    }
  } finally {
    await Promise.all(Object.values(servers).map((started) => started.stop()));
  }
}
