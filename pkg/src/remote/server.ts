/** A `samebit serve`, behind the calls that a worker answers. */

import { absolute } from "../assets.js";
import { Connection } from "../connection.js";
import { type ErrorFields, goneError, invalid, SamebitError } from "../error.js";
import { requestBytes } from "../json.js";
import { type EngineCalls, KINDS, type WasmInfo } from "../protocol.js";
import { peerOf } from "../respond.js";
import { EventReader } from "./events.js";

const INFO_PATIENCE_MS = 10_000;
/** This device would refuse the same request in the same way. Any other error is the server's. */
const REQUEST_FAULTS = [
  "invalid_request",
  "unsupported_parameter",
  "context_length_exceeded",
  "no_chat_template",
  "template_failed",
  "body_too_large",
  "numerical_error",
];

interface Open {
  closing: AbortController;
  read?: () => Promise<unknown>;
}

export class RemoteServer {
  readonly #base: URL;
  readonly #headers = new Headers();
  readonly #requests = new Map<number, Open>();
  readonly #closing = new AbortController();
  readonly connection: Connection;
  /** The server's name for the model, which chooses its tokenizer. */
  model: string | undefined;
  /** Once this is set, nothing more is sent. Replies that have begun can still be read. */
  isSealed = false;

  constructor(url: string | URL, key: string | undefined) {
    const isUrl = url instanceof URL || (typeof url === "string" && url.trim() !== "");
    this.#base = new URL(isUrl ? absolute(url, "remote") : "about:blank");
    if (!/^https?:$/.test(this.#base.protocol) || this.#base.username) {
      throw invalid("invalid_option", "remote must be an http or https URL, with no user name", "remote");
    }
    // A bare origin stands for the server's own base.
    this.#base.pathname = this.#base.pathname.replace(/\/+$/, "") || "/v1";
    if (!/^[ -~]*$/.test(key ?? "")) throw invalid("invalid_option", "remoteKey must be ASCII text", "remoteKey");
    if (key) this.#headers.set("authorization", `Bearer ${key}`);
    this.connection = Connection.over(peerOf(this.#calls, () => this.#closeAll()));
  }

  /** Of each model that it serves. Only a server that can resume an answer has this route. */
  async infos(): Promise<WasmInfo[]> {
    const greeting = new AbortController();
    const end = (): void => greeting.abort();
    const timer = setTimeout(end, INFO_PATIENCE_MS);
    this.#closing.signal.addEventListener("abort", end, { signal: greeting.signal });
    const { data } = await this.#json<{ data?: WasmInfo[] }>("/info", undefined, greeting.signal).finally(() => {
      clearTimeout(timer);
      end();
    });
    if (typeof data?.[0]?.modelDigest !== "string") throw this.#gone("is not a samebit server");
    return data;
  }

  readonly #calls: EngineCalls = {
    create: async (handle, kind, body) => {
      const request: Open = { closing: new AbortController() };
      this.#requests.set(handle, request);
      const response = await this.#send(KINDS[kind], body, request.closing.signal);
      if (!response.body || !response.headers.get("content-type")?.startsWith("text/event-stream")) {
        request.read = () => this.#watch(response.json());
        return false;
      }
      const events = new EventReader(response.body, (error) => this.#errorOf(error, 500));
      request.read = () => this.#watch(events.next());
      return true;
    },
    read: async (handle) => this.#requests.get(handle)?.read?.() ?? [],
    close: (handle) => {
      this.#requests.get(handle)?.closing.abort();
      this.#requests.delete(handle);
    },
    query: (path, body) => this.#json(path, body),
    tokenize: async (content) => (await this.#ask<{ tokens: number[] }>("/tokenize", { content })).tokens,
    detokenize: async (ids) => (await this.#ask<{ content: string }>("/detokenize", { tokens: [...ids] })).content,
    modelList: () => this.#json("/models"),
    // These three are about this device, which has done nothing yet.
    counters: () => ({ dispatches: 0, submits: 0, objectsMade: 0, bytesReadBack: 0, readbacks: 0 }),
    stats: () => ({ steps: 0, batchedSteps: 0, mostSequences: 0, cacheBytes: 0, encodedImages: 0 }),
    loseGpu: () => {},
  };

  #closeAll(): void {
    this.#closing.abort();
    for (const handle of this.#requests.keys()) this.#calls.close(handle);
  }

  #ask<Reply>(path: string, fields: object): Promise<Reply> {
    return this.#json(path, requestBytes({ ...fields, model: this.model }));
  }

  async #json<Reply>(path: string, body?: Uint8Array, signal = this.#closing.signal): Promise<Reply> {
    return this.#watch((await this.#send(path, body, signal)).json());
  }

  async #send(path: string, body: Uint8Array | undefined, signal: AbortSignal): Promise<Response> {
    if (this.isSealed) throw this.#gone("is no longer asked");
    const url = new URL(this.#base);
    url.pathname += path;
    const headers = new Headers(this.#headers);
    if (body) headers.set("content-type", "application/json");
    const method = body ? "POST" : "GET";
    // A redirect would take the prompt to a host that the app has not named.
    const init = { method, headers, body: body as BodyInit, signal, cache: "no-store", redirect: "error" } as const;
    const response = await this.#watch(fetch(url, init));
    if (response.ok) return response;
    const refusal = await response.json().catch(() => undefined);
    throw this.#errorOf(refusal?.error, response.status);
  }

  #errorOf(error: ErrorFields | undefined, status: number): SamebitError {
    if (error && REQUEST_FAULTS.includes(error.code)) return new SamebitError({ ...error, status });
    return this.#gone(`answered ${status}${error?.message ? ` (${error.message})` : ""}`);
  }

  async #watch<Result>(work: Promise<Result>): Promise<Result> {
    try {
      return await work;
    } catch (cause) {
      if (cause instanceof SamebitError) throw cause;
      throw this.#gone(`could not be read (${String(cause)}); check the network, and its --allow-origin`);
    }
  }

  #gone(what: string): SamebitError {
    return goneError(`the server at ${this.#base.origin}${this.#base.pathname} ${what}`);
  }
}
