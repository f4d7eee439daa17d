// The official client's helpers for tools and zod, against the server and, in a page, against `engine.fetch`.

import OpenAI from "openai";
import { zodFunction, zodResponseFormat } from "openai/helpers/zod";
import { z } from "zod";

const ASK = {
  model: "any",
  messages: [{ role: "user", content: "What is the temperature in Paris, in celsius?" }],
  temperature: 0,
  max_tokens: 80,
};
const Place = z.object({ city: z.enum(["Paris", "Tokyo"]), unit: z.enum(["celsius", "fahrenheit"]) });
const clientOf = (options) => new OpenAI({ apiKey: "none", maxRetries: 0, dangerouslyAllowBrowser: true, ...options });

/** What a run of `runTools` did, without the ids of its calls. */
async function runTools(client, params, options) {
  const received = [];
  const thermometer = zodFunction({
    name: "thermometer",
    parameters: Place,
    function: (place) => {
      received.push(place);
      return `It is 37 degrees in ${place.city}.`;
    },
  });
  const runner = client.chat.completions.runTools({ ...ASK, tools: [thermometer], ...params }, options);
  await runner.done();
  return {
    received,
    roles: runner.messages.map(({ role }) => role).join(" "),
    finishes: runner.allChatCompletions().map(({ choices }) => choices[0].finish_reason),
    answer: await runner.finalContent(),
  };
}

/** For a model whose template has no tools. */
export async function exerciseForcedCalls(options) {
  const client = clientOf(options);
  const named = { tool_choice: { type: "function", function: { name: "thermometer" } } };
  const Person = z.object({ name: z.string().max(20), age: z.int().min(0).max(120), pet: z.string().nullable() });
  const messages = [{ role: "user", content: "Maria is 34 and has no pet. Describe her in JSON." }];
  const person = { ...ASK, messages, response_format: zodResponseFormat(Person, "person") };
  const call = { ...ASK, ...named, tools: [zodFunction({ name: "thermometer", parameters: Place })] };
  const { completions } = client.chat;
  return {
    named: await runTools(client, named),
    namedStreamed: await runTools(client, { ...named, stream: true }),
    required: await runTools(client, { tool_choice: "required" }, { maxChatCompletions: 2 }),
    auto: (await completions.create({ ...call, tool_choice: undefined, max_tokens: 2 })).choices[0].finish_reason,
    parsedCall: (await completions.parse(call)).choices[0].message.tool_calls[0].function.parsed_arguments,
    parsed: (await completions.parse(person)).choices[0].message.parsed,
    parsedStreamed: (await completions.stream(person).finalMessage()).parsed,
    cut: await completions.parse({ ...person, max_tokens: 3 }).catch((error) => error.constructor.name),
  };
}

/** The whole loop. SmolLM2 must be made to call, and then repeats the call unless "<", token 44, is barred. */
export async function exerciseLoop({ fetch: send = globalThis.fetch, ...options }) {
  const choices = [];
  const fetch = (url, init) => {
    const body = JSON.parse(init.body);
    if (body.messages.length === 1) body.tool_choice = "required";
    else body.logit_bias = { 44: -100 };
    choices.push(body.tool_choice);
    return send(url, { ...init, body: JSON.stringify(body) });
  };
  const [client, params] = [clientOf({ ...options, fetch }), { parallel_tool_calls: false }];
  const whole = await runTools(client, params);
  return { whole, streamed: await runTools(client, { ...params, stream: true }), choices };
}
