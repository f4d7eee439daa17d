import { hasRelaxedSimd } from "./builds.js";
import type { Engine } from "./engine.js";
import { toError } from "./error.js";
import { toJson } from "./json.js";
import type { ChatMessage, ChatParams } from "./openai.js";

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

export interface AgreeOptions extends Partial<AgreeSettings> {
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

/** A figure with nothing to be taken over is null. docs/determinism.md defines each. */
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

/**
 * Sends the same prompts to each engine and compares the answers bit for bit, as `samebit agree` does. A saved report
 * may stand in for an engine; the first one supplies the settings that `options` leaves open.
 */
export async function agree(
  routes: Record<string, Engine | AgreeReport>,
  options?: AgreeOptions,
): Promise<{ report: AgreeReport; table: string }> {
  const { onProgress, signal, ...chosen } = options ?? {};
  try {
    const { default: initialize, WebAgreement } = await (hasRelaxedSimd()
      ? import("./wasm/relaxed/samebit.js")
      : import("./wasm/simd128/samebit.js"));
    await initialize();
    const saved = Object.values(routes).find((route) => "settings" in route);
    const agreement = new WebAgreement(
      toJson({ ...saved?.settings, cache_prompt: false, ...chosen }, "invalid_option"),
    );
    try {
      const requests: ChatParams[] = agreement.requests();
      const total = requests.length * Object.values(routes).filter((route) => "chat" in route).length;
      let done = 0;
      for (const [label, route] of Object.entries(routes)) {
        if (!("chat" in route)) {
          agreement.include(label, JSON.stringify(route));
          continue;
        }
        agreement.beginRoute(label, route.info.device);
        for (const request of requests) {
          agreement.record(JSON.stringify(await route.chat.completions.create(request, { signal })));
          onProgress?.({ label, done: ++done, total });
        }
      }
      const [report, table] = agreement.finish();
      return { report, table };
    } finally {
      agreement.free();
    }
  } catch (cause) {
    throw toError(cause);
  }
}
