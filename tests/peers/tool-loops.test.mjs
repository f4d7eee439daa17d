// Three SDKs' tool loops on the real SmolLM2-360M. `make test-full` runs this.
//
// The SDKs keep their default options, except for a temperature of 0, which makes a run repeatable.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { HumanMessage } from "@langchain/core/messages";
import { tool as langChainTool } from "@langchain/core/tools";
import { ChatOpenAI } from "@langchain/openai";
import { tool as aiTool, generateText, stepCountIs } from "ai";
import OpenAI from "openai";
import { load } from "samebit";
import { z } from "zod";
import { startSamebit } from "../../scripts/programs.mjs";
import { downloaded } from "../js/routes.mjs";
import { named, toolOf } from "../js/schemas.mjs";

const MODEL = downloaded("HuggingFaceTB/SmolLM2-360M-Instruct").path;
const QUESTION = "What is the weather in Paris?";
const NAME = "get_weather";
const RESULT = "Sunny, 21 C";
const description = "Gives the current weather in a city.";
const Place = z.object({ city: z.string() });
const MAX_STEPS = 4;

/** Each way to reach the model, as a `baseURL` and a `fetch`. */
const hosts = {};
let server;
let engine;
before(async () => {
  server = await startSamebit([MODEL, "--route", "cpu"]);
  engine = await load(MODEL, { route: "cpu" });
  hosts.serve = { baseURL: `${server.url}/v1`, fetch };
  hosts["engine.fetch"] = { baseURL: "http://samebit.invalid/v1", fetch: engine.fetch };
});
after(() => Promise.all([server?.stop(), engine?.dispose()]));

/** Each asks the question with `weather` as its one tool, and returns the last text and finish reason. */
const LOOPS = {
  async "the AI SDK's generateText"(host, weather) {
    const { text, finishReason } = await generateText({
      model: createOpenAICompatible({ name: "samebit", ...host })("local"),
      prompt: QUESTION,
      temperature: 0,
      tools: { [NAME]: aiTool({ description, inputSchema: Place, execute: weather }) },
      stopWhen: stepCountIs(MAX_STEPS),
    });
    return [text, finishReason];
  },
  async "LangChain's bindTools"(host, weather) {
    const tool = langChainTool(weather, { name: NAME, description, schema: Place });
    const model = new ChatOpenAI({ model: "local", apiKey: "none", temperature: 0, configuration: host }).bindTools([
      tool,
    ]);
    const messages = [new HumanMessage(QUESTION)];
    let reply = await model.invoke(messages);
    for (let step = 1; step < MAX_STEPS && reply.tool_calls.length > 0; step++) {
      messages.push(reply);
      for (const call of reply.tool_calls) messages.push(await tool.invoke(call));
      reply = await model.invoke(messages);
    }
    return [reply.text, reply.response_metadata.finish_reason];
  },
  async "the openai client's runTools"(host, weather) {
    const tool = toolOf(NAME, z.toJSONSchema(Place), { description, function: weather, parse: JSON.parse });
    const body = { model: "local", messages: [{ role: "user", content: QUESTION }], temperature: 0, tools: [tool] };
    const { completions } = new OpenAI({ apiKey: "none", ...host }).chat;
    const [choice] = (await completions.runTools(body, { maxChatCompletions: MAX_STEPS }).finalChatCompletion())
      .choices;
    return [choice.message.content, choice.finish_reason];
  },
};

/** Adds a `tool_choice` to a loop's first request, and leaves the rest as the SDK wrote them. */
const forcingFirstCall = (host) => ({
  ...host,
  fetch(url, init) {
    const body = JSON.parse(init.body);
    return host.fetch(
      url,
      body.messages.length > 1 ? init : { ...init, body: JSON.stringify({ ...body, ...named(NAME) }) },
    );
  },
});

function assertUsesResult([text, finish]) {
  assert.equal(finish, "stop", text);
  assert.match(text, /21/);
  assert.doesNotMatch(text, /"arguments"|<tool_call>/);
}

for (const hostName of ["serve", "engine.fetch"]) {
  for (const [name, loop] of Object.entries(LOOPS)) {
    test(`${name} calls a tool and answers from its result, through ${hostName}`, async (context) => {
      const cities = [];
      const weather = ({ city }) => {
        cities.push(city);
        return RESULT;
      };
      let outcome = await loop(hosts[hostName], weather);
      const mustForce = cities.length === 0;
      if (mustForce) outcome = await loop(forcingFirstCall(hosts[hostName]), weather);
      context.diagnostic(`the call was ${mustForce ? "forced" : "the model's own"}; the answer: ${outcome[0]}`);
      assert.match(cities.join(), /Paris/);
      assertUsesResult(outcome);
    });
  }

  test(`after a forced call, tool_choice none gives an answer from its result, through ${hostName}`, async () => {
    const { completions } = new OpenAI({ apiKey: "none", ...hosts[hostName] }).chat;
    const question = { role: "user", content: QUESTION };
    const tools = [toolOf(NAME, z.toJSONSchema(Place), { description })];
    const body = { model: "local", temperature: 0, max_tokens: 200, tools };
    const [{ message }] = (await completions.create({ ...body, messages: [question], ...named(NAME) })).choices;
    const messages = [question, message, { role: "tool", tool_call_id: message.tool_calls[0].id, content: RESULT }];
    const [answer] = (await completions.create({ ...body, messages, tool_choice: "none" })).choices;
    assertUsesResult([answer.message.content, answer.finish_reason]);
  });
}
