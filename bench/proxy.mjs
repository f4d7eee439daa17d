// `make bench-proxy`: what adding `top_k: 1` to a greedy request gains end to end, in front of llama-server on a
// 262,144-entry vocabulary. Direct and proxied requests alternate, and each row gives the median and the range.

import { startLlamaServer, startSamebit, wideVocabularyGguf } from "../scripts/programs.mjs";
import { spread } from "./report.mjs";

const ROUNDS = 7;
const BODY = JSON.stringify({
  prompt: "Once upon a time",
  temperature: 0,
  max_tokens: 32,
  ignore_eos: true,
  cache_prompt: false,
});

/**
 * @param {string} url
 * @returns {Promise<{ rate: number, text: string }>} tokens a second, from sending to the whole reply
 */
async function measure(url) {
  const start = performance.now();
  const { usage, choices } = await (await fetch(`${url}/v1/completions`, { method: "POST", body: BODY })).json();
  return { rate: (1000 * usage.completion_tokens) / (performance.now() - start), text: choices[0].text };
}

console.log("| llama-server's default `top_k` | direct, tokens/s | through the proxy | ratio |\n|---|---|---|---|");
for (const topK of ["40", "0"]) {
  const upstream = await startLlamaServer(await wideVocabularyGguf(), { args: ["--top-k", topK, "--threads", "1"] });
  const proxy = await startSamebit(["--upstream", upstream.url]);
  await measure(proxy.url);
  const pairs = [];
  for (let round = 0; round < ROUNDS; round++)
    pairs.push({ direct: await measure(upstream.url), proxied: await measure(proxy.url) });
  await Promise.all([proxy.stop(), upstream.stop()]);
  if (pairs.some(({ direct, proxied }) => direct.text !== proxied.text)) throw new Error("the proxy changed an answer");
  const columns = [
    pairs.map(({ direct }) => direct.rate),
    pairs.map(({ proxied }) => proxied.rate),
    pairs.map(({ direct, proxied }) => proxied.rate / direct.rate),
  ];
  console.log(`| ${topK} | ${columns.map(spread).join(" | ")} |`);
}
