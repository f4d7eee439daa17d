// Finds where this device's answers part from another's, as closely as the reference allows.

import { bitsOf, count, routeName } from "../format.js";
import type { AgreeReport, AgreeToken } from "../vendor/samebit/index.js";
import { type Reference, type ReferenceRoute, referenceOf } from "./reference.js";

export interface Difference {
  text: string;
  /** On this device, counted from 0. Only a report tells it. */
  place?: { route: string; prompt: number; position: number };
}

/** Adding 0 makes -0 into +0, which JSON does not tell apart. */
const logprobBits = ({ logprob }: AgreeToken): string => bitsOf(logprob + 0);

function howTokensDiffer(here: AgreeToken | undefined, there: AgreeToken | undefined): string | undefined {
  if (!here || !there) return `the answer has ended ${here ? "there" : "here"}, and goes on ${here ? "here" : "there"}`;
  if (here.id !== there.id) return `it is ${JSON.stringify(here.text)} here and ${JSON.stringify(there.text)} there`;
  if (logprobBits(here) !== logprobBits(there)) {
    return `its logprob has the bits ${logprobBits(here)} here and ${logprobBits(there)} there`;
  }
  // As in `samebit agree`, alternatives count as far as both list them.
  const rank = (here.top ?? []).findIndex((ours, rank) => there.top?.[rank] && howTokensDiffer(ours, there.top[rank]));
  return rank < 0 ? undefined : `its alternative ${rank + 1} differs`;
}

function firstInAnswer(ours: AgreeToken[], theirs: AgreeToken[]): { position: number; how: string } | undefined {
  for (let position = 0; position < Math.max(ours.length, theirs.length); position++) {
    const how = howTokensDiffer(ours[position], theirs[position]);
    if (how) return { position, how };
  }
  return undefined;
}

function inAnswers(ours: ReferenceRoute, theirs: AgreeToken[][][]): Difference | undefined {
  for (const [prompt, repeats] of theirs.entries()) {
    for (const [repeat, answer] of repeats.entries()) {
      const found = firstInAnswer(ours.answers?.[prompt]?.[0] ?? [], answer);
      if (!found) continue;
      const { position, how } = found;
      const text = `prompt ${prompt + 1}, token ${position + 1}${repeat > 0 ? ` of repeat ${repeat + 1}` : ""}: ${how}.`;
      return { text, place: { route: ours.label, prompt, position } };
    }
  }
  return undefined;
}

function inDigests(ours: ReferenceRoute, { digest, promptDigests = [] }: ReferenceRoute): Difference | undefined {
  if (ours.digest === digest) return undefined;
  const prompt = promptDigests.findIndex((theirs, index) => theirs !== ours.promptDigests?.[index]);
  const where = prompt < 0 ? `one of ${count(ours.answers?.length ?? 0, "answer")}` : `prompt ${prompt + 1}`;
  return {
    text: `${where}: the digest is ${ours.digest} here and ${digest} there. A saved report would name the token.`,
  };
}

export function firstDifference(report: AgreeReport, reference: Reference): Difference | undefined {
  for (const ours of referenceOf(report, {}).routes) {
    for (const theirs of reference.routes) {
      const found = theirs.answers ? inAnswers(ours, theirs.answers) : inDigests(ours, theirs);
      if (!found) continue;
      const other = reference.routes.length > 1 ? `the ${reference.kind}'s ${routeName(theirs.label)}` : "it";
      return { ...found, text: `The ${routeName(ours.label)} here parts from ${other} at ${found.text}` };
    }
  }
  return undefined;
}
