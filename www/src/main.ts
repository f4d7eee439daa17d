// Starts each part of the page.

import "./benchmark/view.js";
import "./chat/view.js";
import "./device/view.js";
import "./double-click.js";
import "./drop.js";
import "./model/stored.js";
import "./same-bits/view.js";
import { openLink } from "./compare/panel.js";
import { find } from "./dom.js";
import { inspectChosen } from "./model/picker.js";
import { showView } from "./views.js";

/** The width from which the style sheet puts the settings at the side. */
const wide = matchMedia("(min-width: 56rem)");

/** On a phone, open settings would fill the first screen. */
function foldSettings(): void {
  find("#settings", HTMLDetailsElement).open = wide.matches;
}

wide.addEventListener("change", foldSettings);
foldSettings();
find("#sampling", HTMLDetailsElement).open = wide.matches;
showView();
// A link chooses another model, so it goes before the chosen one is inspected.
void openLink().then(inspectChosen);
