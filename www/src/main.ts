// Starts each part of the page, and shows the view that the URL's hash names.

import "./benchmark/view.js";
import "./chat/view.js";
import "./model/stored.js";
import "./same-bits/view.js";
import { announce } from "./events.js";

const links = [...document.querySelectorAll<HTMLAnchorElement>("nav a")];

function showView(): void {
  const current = links.find((link) => link.hash === location.hash) ?? links[0];
  for (const link of links) link.ariaCurrent = link === current ? "page" : null;
  for (const part of document.querySelectorAll<HTMLElement>("[data-view]")) {
    part.hidden = `#${part.dataset.view}` !== current?.hash;
  }
  document.title = `${current?.textContent} · samebit`;
  announce("view-changed");
}

addEventListener("hashchange", showView);
showView();

// A browser cannot point at a wrong field that is folded away.
addEventListener("invalid", ({ target }) => (target as Element).closest("details")?.setAttribute("open", ""), true);
