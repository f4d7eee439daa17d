// Destroys an engine's device at seeded moments, and compares its streams with undisturbed ones.

import assert from "node:assert/strict";
import { folder, seeded } from "./model-files.mjs";
import { ofType, setProbe, state, tally } from "./stage.mjs";
import { ask } from "./support.mjs";

const STORY = "it is raining in the north, 12; ";
const GREEDY = ask(STORY.repeat(2), { max_tokens: 16, top_logprobs: 2, cache_prompt: false });
/** The penalties have state of their own, which has to outlive a device too. */
export const SEEDED = { ...GREEDY, temperature: 0.9, seed: 5, top_k: 40, repeat_penalty: 1.3, frequency_penalty: 0.5 };

/** The requests share their steps. */
export const streamBoth = (page, requests) =>
  page.evaluate((requests) => Promise.all(requests.map((request) => streamed(engine, request))), requests);

export const loseAndAnswer = (page) => page.evaluate(() => engine.loseGpu().then(() => answer(engine).catch(describe)));

/** Each engine loses its device in a prefill and in a decode, and each but the first while it loads as well. */
export async function assertLossesChangeNothing(context, stage, engines) {
  const draw = seeded(3);
  const { host, page } = stage;
  host.publish("owner/model", folder("tiny"));

  let worker = await stage.open("owner/model", { route: "gpu" });
  const submitsFor = async (request) => {
    const before = await tally(worker);
    await streamBoth(page, [request]);
    return (await tally(worker)).submits - before.submits;
  };
  const loadCalls = (await tally(worker)).calls;
  const expected = await streamBoth(page, [GREEDY, SEEDED]);
  const [prefill, whole] = [await submitsFor({ ...GREEDY, max_tokens: 1 }), await submitsFor(GREEDY)];
  assert.ok(prefill > 3 && whole >= prefill + 15);
  assert.notDeepEqual(expected[0].tokens, expected[1].tokens);
  host.take();

  const moments = { load: [], prefill: [], decode: [] };
  for (let round = 0; round < engines; round++) {
    if (round > 0) {
      stage.probe = { destroyAtCall: 1 + draw(loadCalls) };
      worker = await stage.open("owner/model", { route: "gpu" });
    }
    const { destroyAtCall } = stage.probe;
    if (destroyAtCall) moments.load.push(destroyAtCall);
    // Over four rounds, each phase meets each kind of request, and both kinds of successor.
    const order = round & 1 ? [0, 1] : [1, 0];
    for (const phase of round & 2 ? ["decode", "prefill"] : ["prefill", "decode"]) {
      const submit = phase === "prefill" ? 1 + draw(prefill) : prefill + 1 + draw(15);
      moments[phase].push(submit);
      await setProbe(worker, { destroyAtSubmit: (await tally(worker)).submits + submit });
      const streams = await streamBoth(
        page,
        order.map((index) => [GREEDY, SEEDED][index]),
      );
      assert.deepEqual(
        streams,
        order.map((index) => expected[index]),
        JSON.stringify(moments),
      );
    }
    const [{ info, events }, { destroyed, devicesMade, devices }] = [await state(page), await tally(worker)];
    assert.deepEqual(
      [info.route, ofType(events, "gpu_lost").length, destroyed, devicesMade, devices],
      destroyAtCall ? ["cpu", 3, 3, 3, 0] : ["gpu", 2, 2, 3, 1],
      JSON.stringify({ moments, events, destroyed, devicesMade, devices }),
    );
    assert.deepEqual(events.at(-1), { type: "recovered", info });
    await page.evaluate(() => engine.dispose());
  }
  assert.deepEqual(host.take(), []);
  context.diagnostic(
    `all streams kept their bits through losses at calls ${moments.load} of a load's ${loadCalls}, and at submits ${moments.prefill} (prefill) and ${moments.decode} (decode) of ${whole}`,
  );
}
