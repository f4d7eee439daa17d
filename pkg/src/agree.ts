import { assetUrls } from "./assets.js";
import type { ChooseBuild } from "./builds.js";
import { Connection } from "./connection.js";
import type { Engine } from "./engine.js";
import { toError } from "./error.js";
import { toJson } from "./json.js";
import type { ChatMessage } from "./openai.js";
import type { AssetOptions } from "./options.js";

export interface AgreeSettings {
  /** Each is one user message, or a list of messages. By default 8 fixed prompts. */
  prompts: Array<string | ChatMessage[]>;
  /** By default 5. */
  repeat: number;
  /** By default 64. */
  max_tokens: number;
  /** By default 5. */
  top_logprobs: number;
  thinking: boolean;
  cache_prompt: boolean;
  /** By default 0; anything more needs a seed. */
  temperature: number;
  seed: number | null;
}

export interface AgreeOptions extends Partial<AgreeSettings>, AssetOptions {
  /** Counts requests, over all engines. */
  onProgress?: (progress: { label: string; done: number; total: number }) => void;
  signal?: AbortSignal;
}

export interface AgreeToken {
  id: number | null;
  text: string;
  logprob: number;
  top?: AgreeToken[];
}

/** A figure with nothing to be taken over is null. docs/agree.md defines each. */
export interface AgreePair {
  first: string;
  second: string;
  aligned: number;
  common_tokens: number;
  token_match: number | null;
  lengths_equal: boolean;
  exact_bit: number | null;
  max_delta: number | null;
  mean_delta: number | null;
  mean_kl: number | null;
  alternatives_equal: boolean;
  first_divergence: Array<number | null>;
}

/** Saved with `JSON.stringify`, it is a target for `samebit agree`. */
export interface AgreeReport {
  format: "samebit-agree";
  version: number;
  settings: AgreeSettings;
  routes: Array<{
    label: string;
    device: string | null;
    model: string | null;
    system_fingerprint: string | null;
    /** By prompt, then by repeat. */
    answers: AgreeToken[][][];
  }>;
  comparison: {
    agreed: boolean;
    failures: string[];
    routes: Array<{
      label: string;
      repeats: number;
      identical: boolean | null;
      max_delta: number | null;
      tokens: number;
    }>;
    pairs: AgreePair[];
  };
}

export interface AgreeResult {
  report: AgreeReport;
  /** The report's tables, as `samebit agree` prints them. */
  table: string;
}

export async function agreeWith(
  chooseBuild: ChooseBuild,
  routes: Record<string, Engine | AgreeReport>,
  options?: AgreeOptions,
): Promise<AgreeResult> {
  const { onProgress, signal, assets, ...chosen } = options ?? {};
  let judge: Connection | undefined;
  try {
    const saved = Object.values(routes).find((route) => "settings" in route);
    const settings = toJson({ ...saved?.settings, cache_prompt: false, ...chosen }, "invalid_option");
    judge = await Connection.open(chooseBuild({ threads: 1 }).start, assetUrls(assets), signal);
    const requests = await judge.call("beginAgreement", [settings]);
    const total = requests.length * Object.values(routes).filter((route) => "chat" in route).length;
    let done = 0;
    for (const [label, route] of Object.entries(routes)) {
      if (!("chat" in route)) {
        await judge.call("includeReport", [label, JSON.stringify(route)]);
        continue;
      }
      await judge.call("beginRoute", [label, route.info.device]);
      for (const request of requests) {
        await judge.call("recordReply", [JSON.stringify(await route.chat.completions.create(request, { signal }))]);
        onProgress?.({ label, done: ++done, total });
      }
    }
    const [report, table] = await judge.call("finishAgreement", []);
    return { report: report as AgreeReport, table };
  } catch (cause) {
    throw toError(cause);
  } finally {
    judge?.end(toError("the comparison has ended"));
  }
}
