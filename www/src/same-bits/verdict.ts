// What a run has shown, in a sentence or two.

import { type Difference, firstDifference } from "../compare/difference.js";
import type { Reference } from "../compare/reference.js";
import { count, figure, sentence } from "../format.js";
import type { AgreeReport } from "../vendor/samebit/index.js";
import type { GpuTally } from "./routes.js";

export interface Verdict {
  /** `neutral` is for a run that has shown neither. */
  kind: "agreed" | "differed" | "neutral";
  text: string;
  difference?: Difference;
}

/** This device's GPU against its CPU. */
export function ownVerdict({ comparison: { agreed, failures, pairs } }: AgreeReport, tally: GpuTally): Verdict {
  const [pair] = pairs;
  const { tokensOnGpu, tokensOnCpu } = tally;
  if (!pair) return { kind: "neutral", text: "Only the CPU ran." };
  if (!agreed) return { kind: "differed", text: `The routes differ. ${failures.map(sentence).join(" ")}` };
  if (tokensOnCpu === 0) {
    const text = `Same bits. The GPU and the CPU agree on every token, ${figure(pair.aligned)} in all.`;
    return { kind: "agreed", text };
  }
  const share = `${figure(tokensOnGpu)} of its ${count(tokensOnGpu + tokensOnCpu, "token")}`;
  return {
    kind: "neutral",
    text: `The GPU wrote only ${share}. It was lost, and the CPU wrote the rest. No bit changed.`,
  };
}

/** A cause that would explain a difference without any fault of either device. */
function excuse(reference: Reference, report: AgreeReport, modelDigest: string): string {
  if (reference.modelDigest && reference.modelDigest !== modelDigest) {
    return ` The ${reference.kind} is of another model or quantisation, so choose that one.`;
  }
  const theirs = reference.routes.flatMap(({ fingerprint }) => fingerprint ?? []);
  const ours = report.routes.map((route) => route.system_fingerprint);
  const other = theirs.find((fingerprint) => !ours.includes(fingerprint));
  if (other) return ` The ${reference.kind} has the fingerprint ${other}, and this page ${ours[0]}.`;
  if (reference.modelDigest) return "";
  return ` Check that the model${reference.settings ? " is" : " and the settings are"} the same.`;
}

/** This device against another. */
export function verdictAgainst(reference: Reference, report: AgreeReport, modelDigest: string): Verdict {
  const difference = firstDifference(report, reference);
  if (!difference) {
    return { kind: "agreed", text: `Same bits. This device agrees with the ${reference.kind} on every token.` };
  }
  const cause = excuse(reference, report, modelDigest);
  const text = `This device differs from the ${reference.kind}. ${difference.text}${cause}`;
  return { kind: "differed", text, difference };
}
