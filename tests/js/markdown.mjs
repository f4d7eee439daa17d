// The manual's pages, with their code blocks, links and anchors.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { marked } from "marked";
import { ROOT } from "../../scripts/site.mjs";

export const PAGES = ["README.md", ...readdirSync(join(ROOT, "docs")).map((name) => `docs/${name}`)].filter((path) =>
  path.endsWith(".md"),
);

/** At any depth, in order. `page` is a path below the repository's root. */
function tokensOf(page, ...types) {
  const found = [];
  marked.walkTokens(marked.lexer(readFileSync(join(ROOT, page), "utf8")), (token) => {
    if (types.includes(token.type)) found.push(token);
  });
  return found;
}

export const blocksOf = (page) => tokensOf(page, "code").map(({ lang = "", text }) => ({ kind: lang, code: text }));

export function linksOf(page) {
  const inHtml = (html) => [...html.matchAll(/\b(?:href|src|srcset)="([^"]+)"/g)].map(([, target]) => target);
  return tokensOf(page, "link", "image", "html").flatMap(({ href, raw }) => href ?? inHtml(raw));
}

/** As GitHub makes them from the headings. */
export function anchorsOf(page) {
  const plain = ({ tokens, text }) => tokens?.map(plain).join("") ?? text;
  const slugs = tokensOf(page, "heading").map((heading) =>
    plain(heading)
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
  return slugs.map((slug, index) => {
    const earlier = slugs.slice(0, index).filter((other) => other === slug).length;
    return earlier ? `${slug}-${earlier}` : slug;
  });
}
