// Every code block of README.md and docs/ is run or checked by a rule, and every link within the repository leads somewhere.
//
// A `js` block is a module. It runs in Node if it imports an SDK or `node:…`, uses `process` or has a comment that says
// Node; in a worker if it imports `samebit/inline`; and otherwise in a page. doc-globals.mjs has what it may take for
// granted. An `sh` block runs line by line, by the table in doc-runners.mjs.

import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../../scripts/site.mjs";
import { isCommand, runCommands, runScript, useRunners } from "./doc-runners.mjs";
import { anchorsOf, blocksOf, linksOf, PAGES } from "./markdown.mjs";

useRunners();

const SOURCES = readdirSync(join(ROOT, "src"), { recursive: true }).map((path) => `/src/${path}`);
/** A folder with its final slash, or a Rust file. */
const PATH = /(?<![\w/.])(?:[a-z_]+\/)*[a-z_]+(?:\/(?![\w/])|\.rs\b)/g;

/** Output or a diagram: it holds no code that should have been run, and the paths that it names exist. */
function checkText(code) {
  const runnable = code.split("\n").filter((line) => isCommand(line) || /^(import|const|await) /.test(line));
  assert.deepEqual(runnable, [], "this belongs in a block of the kind sh or js");
  const paths = (code.match(PATH) ?? []).map((path) => path.replace(/\/$/, ""));
  const exists = (path) => existsSync(join(ROOT, path)) || SOURCES.some((source) => source.endsWith(`/${path}`));
  const absent = paths.filter((path) => !exists(path));
  assert.deepEqual(absent, []);
}

/** tests/peers/nginx.test.mjs runs the block in nginx. This holds it to the replicas that its page starts. */
function checkNginx(code) {
  const blocks = blocksOf("docs/server.md");
  assert.equal(code, blocks.find(({ kind }) => kind === "nginx").code, "only that page's first is run in nginx");
  const captures = (text, pattern) => [...text.matchAll(pattern)].map(([, capture]) => capture);
  const commands = blocks[blocks.findIndex((block) => block.code === code) - 1].code;
  const replicas = captures(commands, /^samebit serve .*--port (\d+)/gm);
  assert.ok(replicas.length > 1, "the block before it starts the replicas");
  assert.deepEqual(captures(code, /^ *server 127\.0\.0\.1:(\d+)/gm), replicas);
  assert.deepEqual(captures(code, /proxy_pass http:\/\/(\w+);/g), captures(code, /^upstream (\w+) \{/gm));
  assert.match(code, /^ *proxy_buffering off;/m, "or a stream would arrive all at once");
  for (const line of code.split("\n")) assert.match(line.replace(/#.*/, "").trim(), /[;{}]$|^$/);
  assert.equal(code.split("{").length, code.split("}").length, "its braces pair up");
}

/** tests/peers/examples.test.mjs runs the React example. This holds a block to that example's lines. */
function checkJsx(code) {
  const linesOf = (text) => text.split("\n").map((line) => line.trim());
  const example = linesOf(readFileSync(join(ROOT, "examples/react/App.jsx"), "utf8"));
  assert.deepEqual(
    linesOf(code).filter((line) => !example.includes(line)),
    [],
  );
}

const KINDS = {
  jsx: checkJsx,
  js: runScript,
  sh: runCommands,
  json: (code) => JSON.parse(code),
  html: (code) => runScript((/<script type="module">(.*?)<\/script>/s.exec(code) ?? assert.fail("no module in it"))[1]),
  text: checkText,
  nginx: checkNginx,
};

for (const page of PAGES) {
  for (const [index, { kind, code }] of blocksOf(page).entries()) {
    test(`${page}, block ${index + 1} (${kind}): ${code.split("\n")[0].slice(0, 60)}`, { timeout: 120_000 }, () => {
      assert.ok(Object.hasOwn(KINDS, kind), `no rule runs a block of the kind "${kind}"`);
      return KINDS[kind](code);
    });
  }
}

test("every relative link names a file, and a heading of it", () => {
  const links = PAGES.flatMap((page) => linksOf(page).map((link) => ({ page, link })));
  const relative = links.filter(({ link }) => !/^[a-z]+:/.test(link));
  const broken = relative.filter(({ page, link }) => {
    const [path, anchor] = decodeURI(link).split("#");
    const target = path ? join(dirname(page), path) : page;
    return !existsSync(join(ROOT, target)) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
  });
  assert.ok(relative.length > PAGES.length);
  assert.deepEqual(broken, []);
});
