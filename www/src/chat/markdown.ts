// Markdown as DOM nodes. Only marked's lexer is used, so nothing that a model writes is ever parsed as HTML.

import { type Child, make } from "../dom.js";
import { lexer, type MarkedToken, type Token, type Tokens } from "../vendor/marked/marked.esm.js";

/** What is nested deeper is shown as it was written. */
const MAX_DEPTH = 12;
const PROTOCOLS = ["http:", "https:", "mailto:"];
const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", nbsp: "\u00a0" };

const decode = (text: string): string =>
  text.replace(/&(amp|lt|gt|quot|apos|nbsp);/g, (whole, name: string) => ENTITIES[name] ?? whole);

function link(href: string, children: Child[]): Child {
  const url = URL.canParse(href) ? new URL(href) : undefined;
  if (!url || !PROTOCOLS.includes(url.protocol)) return make("span", {}, ...children);
  return make("a", { href: url.href, target: "_blank", rel: "noopener noreferrer" }, ...children);
}

function table({ header, rows }: Tokens.Table, inner: (tokens: Token[]) => Child[]): Child {
  const cell = ({ header, align, tokens }: Tokens.TableCell) =>
    make(header ? "th" : "td", align ? { class: align } : {}, ...inner(tokens));
  const row = (cells: Tokens.TableCell[]) => make("tr", {}, ...cells.map(cell));
  const whole = make("table", {}, make("thead", {}, row(header)), make("tbody", {}, ...rows.map(row)));
  return make("div", { class: "scrolls", tabindex: "0", role: "group", "aria-label": "Table" }, whole);
}

function toNode(token: MarkedToken, depth: number): Child {
  if (depth > MAX_DEPTH) return token.raw;
  const inner = (tokens: Token[]) => tokens.map((child) => toNode(child as MarkedToken, depth + 1));
  switch (token.type) {
    case "space":
    case "def":
      return "";
    case "text":
      return token.tokens ? make("span", {}, ...inner(token.tokens)) : decode(token.text);
    case "escape":
      return token.text;
    case "paragraph":
      return make("p", {}, ...inner(token.tokens));
    case "heading":
      // The page's own headings are h1 and h2.
      return make((["h3", "h4", "h5"] as const)[token.depth - 1] ?? "h6", {}, ...inner(token.tokens));
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return make(token.type, {}, ...inner(token.tokens));
    case "br":
    case "hr":
      return make(token.type);
    case "code":
      return make("pre", {}, make("code", {}, token.text));
    case "codespan":
      return make("code", {}, token.text);
    case "list":
      return make(token.ordered ? "ol" : "ul", token.ordered ? { start: `${token.start}` } : {}, ...inner(token.items));
    case "list_item":
      return make("li", {}, ...inner(token.tokens));
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "table":
      return table(token, inner);
    case "link":
      return link(decode(token.href), token.tokens.length > 0 ? inner(token.tokens) : [token.href]);
    case "image":
      // Fetching it would tell another site what the model wrote.
      return link(decode(token.href), [token.text || token.href]);
    case "html":
      return token.block ? make("p", { class: "verbatim" }, token.raw) : token.raw;
  }
}

function lex(text: string): Token[] {
  try {
    return lexer(text, { gfm: true, breaks: true });
  } catch {
    // Thousands of levels overflow the lexer's stack.
    return [{ type: "html", block: true, raw: text }];
  }
}

function toFragment(blocks: Token[]): DocumentFragment {
  const fragment = new DocumentFragment();
  for (const block of blocks) fragment.append(toNode(block as MarkedToken, 0));
  return fragment;
}

export const renderMarkdown = (text: string): DocumentFragment => toFragment(lex(text));

/** Renders a text that grows. Blocks that can no longer change are neither lexed nor built again. */
export class GrowingMarkdown {
  readonly #target: HTMLElement;
  #settledLength = 0;
  #openNodes: ChildNode[] = [];

  constructor(target: HTMLElement) {
    this.#target = target;
  }

  show(text: string): void {
    const open = text.replace(/\r\n?/g, "\n").slice(this.#settledLength);
    const blocks = lex(open);
    // The last block may yet join the one before it, as "2" does a list when its "." comes.
    const starts = blocks.flatMap(({ type }, index) => (type === "space" ? [] : [index]));
    let settled = blocks.slice(0, starts.at(-2) ?? 0);
    const source = settled.map(({ raw }) => raw).join("");
    if (open.startsWith(source)) this.#settledLength += source.length;
    else settled = [];

    const rest = toFragment(blocks.slice(settled.length));
    for (const node of this.#openNodes) node.remove();
    this.#openNodes = [...rest.childNodes];
    this.#target.append(toFragment(settled), rest);
  }
}
