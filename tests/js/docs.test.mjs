// Every code block of README.md and docs/ runs or is excused by a rule, and every link within the repository leads somewhere.
//
// A `js` block is a module. It runs in Node if it imports `ai` or `node:…`, uses `process` or has a comment that says
// Node; in a worker if it imports `samebit/inline`; and otherwise in a page. doc-globals.mjs has what it may take for
// granted. An `sh` block runs line by line, by the table in doc-runners.mjs.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../../scripts/site.mjs";
import { runCommands, runScript, useRunners } from "./doc-runners.mjs";
import { anchorsOf, blocksOf, linksOf, PAGES } from "./markdown.mjs";

useRunners();

const KINDS = {
  js: runScript,
  sh: runCommands,
  json: (code) => JSON.parse(code),
  html: (code) => runScript((/<script type="module">(.*?)<\/script>/s.exec(code) ?? assert.fail("no module in it"))[1]),
  // Output and diagrams.
  text: () => {},
  // tests/peers/nginx.test.mjs runs this one.
  nginx: (code) => assert.equal(code, blocksOf("docs/server.md").find(({ kind }) => kind === "nginx").code),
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
