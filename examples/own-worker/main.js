const answer = /** @type {HTMLElement} */ (document.querySelector("#answer"));
const status = /** @type {HTMLElement} */ (document.querySelector("#status"));

const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
worker.addEventListener("error", (event) => status.replaceChildren(event.message ?? "The worker did not start"));
worker.addEventListener("message", ({ data }) => {
  if ("text" in data) answer.append(data.text);
  else status.replaceChildren(data.status);
});
worker.postMessage("What is the capital of France?");
