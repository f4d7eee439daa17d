const answer = /** @type {HTMLElement} */ (document.querySelector("#answer"));
const status = /** @type {HTMLElement} */ (document.querySelector("#status"));

const port = chrome.runtime.connect();
port.onMessage.addListener((/** @type {{ text: string } | { status: string }} */ message) => {
  if ("text" in message) answer.append(message.text);
  else status.replaceChildren(message.status);
});
port.postMessage("What is the capital of France?");
