// Sends requests at once, each with a reader of its own habits. It runs in a page on an engine, and in Node on the
// openai client, which has the same methods.

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** All that a reply says and that batching may not change, from the whole reply or from any cut into chunks. */
export function gather(pieces) {
  const reply = { choices: [], usage: null };
  for (const { choices, usage } of pieces) {
    if (usage) reply.usage = [usage.prompt_tokens, usage.completion_tokens];
    for (const { index, message, delta, text, logprobs, finish_reason } of choices) {
      while (reply.choices.length <= index) reply.choices.push({ reasoning: "", text: "", tokens: [], finishes: [] });
      const choice = reply.choices[index];
      const said = message ?? delta ?? { content: text };
      choice.reasoning += said.reasoning_content ?? "";
      choice.text += said.content ?? "";
      choice.tokens.push(...(logprobs?.content ?? []));
      if (finish_reason) choice.finishes.push(finish_reason);
    }
  }
  return reply;
}

export const endpointOf = (client, body) => (body.messages ? client.chat.completions : client.completions);

/**
 * A `reader` takes the reply `"whole"`, or gives up on it after `after` milliseconds (`"times out"`), or takes a
 * `"stream"`. After `after` chunks of a stream, the other kinds do what their names say: `"aborts"`, `"leaves"` the
 * loop, `"dawdles"` from there on, `"stalls"` until `othersEnded`, or `"loses the GPU"`.
 */
async function read(client, { body, reader, after }, othersEnded) {
  const controller = new AbortController();
  const create = (more) => endpointOf(client, body).create({ ...body, ...more }, { signal: controller.signal });
  const pieces = [];
  const readWhole = async () => pieces.push(await create());
  const readStream = async () => {
    for await (const chunk of await create({ stream: true, stream_options: { include_usage: true } })) {
      pieces.push(chunk);
      if (reader === "dawdles" && pieces.length >= after) await sleep(2);
      if (pieces.length !== after) continue;
      if (reader === "leaves") break;
      if (reader === "aborts") controller.abort();
      if (reader === "stalls") await othersEnded();
      if (reader === "loses the GPU") await client.loseGpu();
    }
  };
  if (reader === "times out") sleep(after).then(() => controller.abort());
  // In Node 20, a read never ends if its fetch is aborted after the whole body has arrived.
  const aborted = new Promise((resolve) => controller.signal.addEventListener("abort", resolve));
  await Promise.race([aborted, reader === "whole" || reader === "times out" ? readWhole() : readStream()]);
  return pieces;
}

/** Returns what each request's reader has read, and the most bytes that `stats` showed in the KV cache at a reader's end. */
export async function readTogether(client, requests, stats = () => client.stats()) {
  let cacheBytes = 0;
  const othersEnded = () => Promise.all(outcomes.filter((_, index) => requests[index].reader !== "stalls"));
  const outcomes = requests.map(async (request) => {
    const pieces = await read(client, request, othersEnded);
    const now = await stats();
    cacheBytes = Math.max(cacheBytes, now.cacheBytes);
    return { reply: gather(pieces), cached: pieces.at(-1)?.usage?.prompt_tokens_details.cached_tokens ?? 0 };
  });
  return { outcomes: await Promise.all(outcomes), cacheBytes };
}
