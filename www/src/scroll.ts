// Keeps the end of a growing view in sight.

const page = document.documentElement;

export const scrollToEnd = (): void => scrollTo(0, page.scrollHeight);

/** It lets go when the reader scrolls up, and follows again when they are back at the end. */
export function followEnd(view: HTMLElement, isGrowing: () => boolean): void {
  let height = page.scrollHeight;
  new ResizeObserver(() => {
    if (isGrowing() && view.offsetParent && scrollY + innerHeight > height - 48) scrollToEnd();
    height = page.scrollHeight;
  }).observe(view);
}
