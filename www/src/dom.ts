// Finds and makes elements. A string only ever becomes a text node.

export type Child = Node | string;

export function find<T extends Element>(selector: string, kind: new () => T, within: ParentNode = document): T {
  const found = within.querySelector(selector);
  if (!(found instanceof kind)) throw new Error(`the page has no ${selector}`);
  return found;
}

export function make<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Record<string, string> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function button(label: string, act: () => void): HTMLButtonElement {
  const element = make("button", { type: "button" }, label);
  element.addEventListener("click", act);
  return element;
}

/** A button that looks like a link. */
export function plainButton(label: string, act: () => void): HTMLButtonElement {
  return Object.assign(button(label, act), { className: "plain" });
}

/** A disabled button would drop the keyboard's focus. Its row takes the focus, since a second Enter does nothing there. */
export function enable(control: HTMLButtonElement, isEnabled: boolean): void {
  if (!isEnabled && document.activeElement === control) focusQuietly(control.parentElement);
  control.disabled = !isEnabled;
}

/** Focuses an element that is no control. Tab goes on from there. */
export function focusQuietly(element: HTMLElement | null): void {
  element?.setAttribute("tabindex", "-1");
  element?.focus({ preventScroll: true });
}

/** Makes `trigger` open the file dialog of a hidden `input`. */
export function onFilesChosen(trigger: HTMLElement, input: HTMLInputElement, take: (files: File[]) => void): void {
  trigger.addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    take([...(input.files ?? [])]);
    // Else the same choice would not count as a change next time.
    input.value = "";
  });
}

/** Returns the function that fills a view's verdict line. `kind` is its class, which colours it. */
export function verdictWriter(line: HTMLElement): (kind: string, ...text: Child[]) => void {
  return (kind, ...text) => {
    line.className = `verdict ${kind}`;
    line.replaceChildren(...text);
  };
}

export type Facts = Array<[name: string, value: string]>;

export function factList(facts: Facts): HTMLElement {
  return make("dl", {}, ...facts.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]));
}

/** `share` is from 0 to 1. The figure itself is always beside it, as text. */
export function bar(share: number): HTMLElement {
  const element = make("span", { class: "bar", "aria-hidden": "true" });
  element.style.setProperty("--share", String(share));
  return element;
}
