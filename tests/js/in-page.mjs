// What the tests of faults call in a page. Importing it makes these, and the package's exports, globals.

import * as samebit from "/samebit/index.js";

const REQUEST = { prompt: "the cat", temperature: 0, max_tokens: 4, ignore_eos: true, logprobs: 2 };

/** Each worker's last report, oldest worker first. */
const tallies = new Map();
new BroadcastChannel("probe").onmessage = ({ data }) => tallies.set(data.id, data);

const describe = (error) => ({
  code: error instanceof samebit.SamebitError ? error.code : "untyped",
  message: error.message,
});
const failure = (promise) =>
  promise.then(
    () => "no error",
    (error) => describe(error).code,
  );
const answer = async (engine) => (await engine.completions.create(REQUEST)).choices;

/** Starts a load, on the CPU unless told otherwise, and keeps what it reports in `latest`. */
async function openEngine(source, options) {
  const latest = { events: [], progress: [], controller: new AbortController() };
  globalThis.latest = latest;
  globalThis.engine = await samebit.load(source, {
    route: "cpu",
    threads: 1,
    onEvent: (event) => latest.events.push(event),
    onProgress: (progress) => latest.progress.push(progress),
    signal: latest.controller.signal,
    ...options,
  });
  return globalThis.engine;
}

/** Loads, asks one question and disposes. It resolves to an `answer` or an `error`, with what was reported. */
async function attempt(source, options) {
  const opening = openEngine(source, options);
  const { events, progress } = globalThis.latest;
  try {
    const engine = await opening;
    const answered = await answer(engine).finally(() => engine.dispose());
    return { answer: answered, info: engine.info, events, progress };
  } catch (error) {
    return { error: describe(error), events, progress };
  }
}

/** All that a reader learns from a streamed chat, however it is cut into chunks. */
async function streamed(engine, request) {
  const read = { roles: [], text: "", tokens: [], finishes: [], usage: [] };
  const body = { ...request, stream: true, stream_options: { include_usage: true } };
  for await (const { choices, usage } of await engine.chat.completions.create(body)) {
    if (usage) read.usage.push(usage.prompt_tokens, usage.completion_tokens);
    for (const { delta, logprobs, finish_reason } of choices) {
      if (delta.role) read.roles.push(delta.role);
      read.text += (delta.reasoning_content ?? "") + (delta.content ?? "");
      read.tokens.push(...(logprobs?.content ?? []));
      if (finish_reason) read.finishes.push(finish_reason);
    }
  }
  return read;
}

Object.assign(globalThis, samebit, { tallies, describe, failure, answer, openEngine, attempt, streamed });
