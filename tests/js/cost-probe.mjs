// Sends one row of `COSTLY` to the JS API, in a process of its own so that the peak of its memory is that row's.

import { load } from "samebit";
import { assertCheap, CONTEXT_LENGTH, COSTLY, MODEL } from "./costly.mjs";
import { senderOf } from "./in-node.mjs";

const row = COSTLY[process.argv[2]];
const body = row.body();
const engine = await load(MODEL, { route: "cpu", threads: 1, contextLength: CONTEXT_LENGTH });
await assertCheap(senderOf(engine), process.pid, row, [body, JSON.stringify(body)]);
await engine.dispose();
