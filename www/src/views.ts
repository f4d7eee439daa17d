// Shows the view that the URL's hash names.

import { announce } from "./events.js";

const links = [...document.querySelectorAll<HTMLAnchorElement>("nav a")];

export function showView(): void {
  // A link to compare devices has a query after the view's name.
  const [hash] = location.hash.split("?");
  const current = links.find((link) => link.hash === hash) ?? links[0];
  for (const link of links) link.ariaCurrent = link === current ? "page" : null;
  for (const part of document.querySelectorAll<HTMLElement>("[data-view]")) {
    part.hidden = !part.dataset.view?.split(" ").some((name) => `#${name}` === current?.hash);
  }
  document.title = `${current?.textContent} · samebit`;
  announce("view-changed");
}

/** The view is there when this returns, so that the caller can focus or scroll to its parts. */
export function goTo(view: string): void {
  location.hash = view;
  showView();
}

addEventListener("hashchange", showView);
