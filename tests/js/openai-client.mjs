// What the official client is put through, against the server and, in a page, against `engine.fetch`.

export async function exerciseClient(OpenAI, options) {
  const client = new OpenAI({ apiKey: "none", maxRetries: 0, dangerouslyAllowBrowser: true, ...options });
  const common = { model: "any", seed: 3, max_tokens: 12, ignore_eos: true, n: 2 };
  const chat = { ...common, messages: [{ role: "user", content: "the cat" }], logprobs: true, top_logprobs: 2 };
  const raw = { ...common, prompt: "the cat", logprobs: 2 };

  const summary = ({ choices, usage }) => ({
    choices: choices.map(({ message, logprobs, finish_reason }) => [
      message.role,
      message.content,
      logprobs.content,
      finish_reason,
    ]),
    tokens: [usage.prompt_tokens, usage.completion_tokens],
  });
  const whole = summary(await client.chat.completions.create(chat));
  const helper = summary(
    await client.chat.completions.stream({ ...chat, stream_options: { include_usage: true } }).finalChatCompletion(),
  );

  const rawWhole = (await client.completions.create(raw)).choices.map((choice) => choice.text);
  const rawStreamed = ["", ""];
  for await (const { choices } of await client.completions.create({ ...raw, stream: true }))
    rawStreamed[choices[0].index] += choices[0].text;

  const endless = { ...chat, n: 128, max_tokens: null };
  for await (const _ of await client.chat.completions.create({ ...endless, stream: true })) break;
  const failure = (promise, kind) =>
    promise.then(
      () => "no error",
      (error) => [error instanceof kind, error.code ?? null, error.param ?? null],
    );
  const failures = [
    await failure(
      client.chat.completions.create(endless, { signal: AbortSignal.timeout(30) }),
      OpenAI.APIUserAbortError,
    ),
    await failure(client.chat.completions.create({ ...chat, top_p: 7, stream: true }), OpenAI.BadRequestError),
    await failure(client.completions.create({ ...raw, prompt: Array(600).fill(9) }), OpenAI.BadRequestError),
    await failure(client.files.list(), OpenAI.NotFoundError),
  ];
  const afterwards = summary(await client.chat.completions.create(chat));
  return {
    whole,
    helper,
    afterwards,
    rawWhole,
    rawStreamed,
    failures,
    models: (await client.models.list()).data.map(({ id }) => id),
  };
}

export function assertExercised(assert, { whole, helper, afterwards, rawWhole, rawStreamed, failures, models }) {
  assert.deepEqual([whole.choices.length, whole.choices[0][2].length, whole.tokens[1]], [2, 12, 24]);
  assert.deepEqual(helper, whole);
  assert.deepEqual(afterwards, whole);
  assert.ok(rawWhole.every((text) => text.length > 0));
  assert.deepEqual(rawStreamed, rawWhole);
  assert.deepEqual(failures, [
    [true, null, null],
    [true, "invalid_request", "top_p"],
    [true, "context_length_exceeded", "prompt"],
    [true, "unknown_route", null],
  ]);
  assert.deepEqual(models, ["tiny"]);
}
