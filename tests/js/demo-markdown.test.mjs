// The demo's Markdown renderer, on what a model might write.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertAccessible, useDemo } from "./demo-page.mjs";

const DOCUMENT = `# Title

Some *light*, **heavy** and ~~gone~~ words, \`a &amp; b\`, 1 &lt; 2 \\* 3.

1. one

2. two
   - [x] done

> quoted

\`\`\`js
if (a < b) {

  run();
}
\`\`\`

| Left | Right |
|---|--:|
| ${"wide".repeat(40)} | 2 |

---
[A link](https://example.com/?a=1&b=2)
`;

const demo = useDemo({ webgpu: false });

/** `render(text)` draws into the conversation, where the page's styles apply. */
async function openRenderer(t) {
  const page = await demo.open(t, "", null);
  await page.evaluate(async () => {
    Object.assign(globalThis, await import("./chat/markdown.js"));
    globalThis.box = Object.assign(document.createElement("div"), { className: "prose" });
    document.querySelector("#log").append(box);
    globalThis.render = (text) => {
      box.replaceChildren(renderMarkdown(text));
      return {
        html: box.innerHTML,
        text: box.textContent,
        tags: [...box.querySelectorAll("*")].map((e) => e.localName),
      };
    };
  });
  return [page, (text) => page.evaluate((text) => render(text), text)];
}

test("Markdown becomes its elements", async (t) => {
  const [page, render] = await openRenderer(t);
  const { html } = await render(DOCUMENT);
  for (const part of [
    "<h3>Title</h3>",
    "<em>light</em>, <strong>heavy</strong> and <del>gone</del> words, <code>a &amp;amp; b</code>, 1 &lt; 2 * 3.",
    '<ol start="1"><li><p>one</p></li><li><p>two</p><ul><li>☑ <span>done</span></li></ul></li></ol>',
    "<blockquote><p>quoted</p></blockquote><pre><code>if (a &lt; b) {\n\n  run();\n}</code></pre>",
    '<td class="right">2</td>',
    '<hr><p><a href="https://example.com/?a=1&amp;b=2" target="_blank" rel="noopener noreferrer">A link</a>',
  ]) {
    assert.ok(html.includes(part), `${part} is not in ${html}`);
  }
  await assertAccessible(page);
});

test("HTML stays text, links lead only to the web or to mail, and no image is fetched", async (t) => {
  const [, render] = await openRenderer(t);
  for (const markup of [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    'a <a href="javascript:alert(1)">b</a> <svg onload=alert(1)> c',
    "<style>body { display: none }</style>",
    "<!-- hidden --><iframe srcdoc=x></iframe>",
  ]) {
    const { text, tags } = await render(markup);
    assert.deepEqual([text, tags], [markup, ["p"]]);
    for (const wrapped of [`# ${markup}`, `- ${markup}`, `\`\`\`${markup}\n${markup}`, `|a|\n|-|\n|${markup}|`]) {
      assert.doesNotMatch((await render(wrapped)).tags.join(" "), /\b(script|img|a|svg|style|iframe)\b/);
    }
  }
  assert.deepEqual((await render("&lt;b&gt;x&#60;/b&#62;")).tags, ["p"]);
  for (const href of [
    "javascript:alert(1)",
    "JaVa&#115;cript:x",
    "<java\tscript:x>",
    "data:text/html,x",
    "/here",
    "//a.b",
  ]) {
    for (const text of [`[x](${href})`, `![x](${href})`, `[x]\n\n[x]: ${href}`, `<${href}>`]) {
      assert.doesNotMatch((await render(text)).tags.join(" "), /\b(a|img)\b/, text);
    }
  }
  assert.deepEqual((await render("![x](https://example.com/x.png) <mailto:a@example.com>")).tags, ["p", "a", "a"]);
});

test("deep nesting keeps its text, and the page its width", async (t) => {
  const [page, render] = await openRenderer(t);
  await page.setViewportSize({ width: 360, height: 640 });
  for (const text of [200, 10_000].flatMap((depth) => [`${">".repeat(depth)} end`, `${"- ".repeat(depth)}end`])) {
    const { tags, text: shown } = await render(text);
    assert.ok(shown.endsWith("end") && tags.length < 20, `${tags.length} elements`);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  }
});

test("a growing text looks at each character as it would whole, and its early blocks are built once", async (t) => {
  const [page] = await openRenderer(t);
  for (const text of [DOCUMENT, DOCUMENT.replaceAll("\n", "\r\n")]) {
    const outcome = await page.evaluate((text) => {
      const [target, titles] = [document.createElement("div"), new Set()];
      const growing = new GrowingMarkdown(target);
      for (let end = 1; end <= text.length; end++) {
        growing.show(text.slice(0, end));
        if (target.innerHTML !== render(text.slice(0, end)).html) return text.slice(0, end);
        if (target.querySelector("blockquote")) titles.add(target.querySelector("h3"));
      }
      return titles.size;
    }, text);
    assert.equal(outcome, 1);
  }
});
